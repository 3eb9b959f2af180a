"""The routes that generate nothing, called as the table describes them."""

from pinproof.checks.generated import dialects
from pinproof.checks.generated.ledger import breach, refusal_of
from pinproof.checks.generated.scenario import Request
from pinproof.errors import Refused
from pinproof.oracles.cases import ADDS_UP, SAME_ANSWER, TAKES_EFFECT, Case
from pinproof.oracles.surface import surface
from pinproof.oracles.turns import Json
from pinproof.servers.clients.endpoint import Endpoint, Reply, reading

_QUESTION = {dialects.LIMIT: 1, "temperature": 0}


def send(endpoint: Endpoint, name: str, fields: Json | None = None, headers: dict[str, str] | None = None) -> Reply:
    (method, _, path), route = name.partition(" "), surface().routes[name]
    dialect = route.counts or route.speaks
    if dialect in ("embedding", "vectors", "rerank"):
        body = dialects.vector_body(dialect, ["low tide"], {})
    else:
        body = route.body or (dialects.body_for(dialect, ["High tide"], _QUESTION, False) if dialect else {})
    path = path.replace(":id_slot", "0") + f"?{route.query}" * bool(route.query)
    return endpoint.send(method, path, body | (fields or {}) if method != "GET" else None, headers=headers)


def call(case: Case, endpoint: Endpoint, request: Request) -> None:
    route = surface().routes[request.route]
    try:
        reply = send(endpoint, request.route, {each.name: each.value for each in request.fields}).accepted()
    except Refused as refusal:
        if refusal.status != 501 and not route.off:
            raise
        case.refusal = refusal_of(refusal)
        return
    if route.steady:
        case.text = reply.body.decode(errors="replace")[:400]
    is_inert = request.fields and all(each.is_inert for each in request.fields)
    if (is_inert or route.alias_of) and (plain := send(endpoint, route.alias_of or request.route)).body != reply.body:
        breach(case, SAME_ANSWER, "reply", f"it gives {reply.body[:200]!r}, and in its plain form {plain.body[:200]!r}")
    if route.counts:
        answered = send(endpoint, surface().routes_that_speak(route.counts)[0]).accepted()
        with reading(counted := reply.json()):
            case.seen["count"] = count = counted["input_tokens"]
        if count != (used := dialects.read(route.counts, answered.body, False).prompt_tokens):
            breach(case, ADDS_UP, "count", f"it counts {count} tokens, and the request itself uses {used}")


def guard(case: Case, endpoint: Endpoint, name: str) -> None:
    """The endpoint has a key. A wrong one, and none, must be turned away."""
    statuses = [send(endpoint, name, headers={"Authorization": each}).status for each in ("Bearer wrong", "")]
    case.held = set(statuses) <= {401, 404}
    if not case.held:
        breach(
            case, TAKES_EFFECT, "key", f"with a wrong key and with none it gets HTTP {statuses[0]} and {statuses[1]}"
        )
