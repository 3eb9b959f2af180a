"""Generated requests under a user's launch line, on their model."""

import random
from collections.abc import Collection, Iterator
from dataclasses import replace

from pinproof.checks.generated import dialects, rules
from pinproof.checks.generated.ledger import Ledger, breach
from pinproof.checks.generated.scenario import Given, Request
from pinproof.checks.traces.store import read_exchanges, trace_files
from pinproof.config.spec import Spec
from pinproof.oracles.cases import SAME_ANSWER, Case
from pinproof.oracles.dialect import shared_length
from pinproof.oracles.surface import surface
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.answers import TEXTS
from pinproof.servers.targets.deployment import Deployment

# What most clients send. They stand in where no traffic has been recorded.
_USUAL = "max_tokens stop temperature top_p seed presence_penalty frequency_penalty response_format grammar json_schema"
_DIALECTS = ("completion", "chat", "text", "responses", "messages")
_REQUESTS, _LENGTH = 20, 6
_LEAST_MARGIN = 0.6  # nats: twice what two builds' kernels may differ by


def fields_in_use(spec: Spec) -> set[str]:
    paths = trace_files(spec.traces) if spec.traces else []
    return {name for path in paths for each in read_exchanges(path) for name in each.request} or set(_USUAL.split())


def drawn(names: Collection[str], draw: random.Random) -> Iterator[Request]:
    """Plain ones first. Each field then has a turn before any has a second."""
    fields = {name: each for name, each in surface().fields.items() if name in names and set(each.on) & set(_DIALECTS)}
    values = {name: [Given(name, value, kind) for kind, value in each.values] for name, each in fields.items()}
    decks = [
        draw.sample(sound, len(sound))
        for each in values.values()
        if (sound := [one for one in each if one.is_documented])
    ]
    given = [deck[turn] for turn in range(_REQUESTS) for deck in decks if turn < len(deck)]
    for index, text in enumerate(TEXTS * 2):
        yield Request(surface().routes_that_speak(_DIALECTS[index % 2])[0], (text,), stream=index > 2, length=_LENGTH)
    for each in given[: max(_REQUESTS, len(decks))]:
        route = surface().routes_that_speak(draw.choice([one for one in fields[each.name].on if one in _DIALECTS]))[0]
        seed = draw.randrange(100) if fields[each.name].samples else None
        yield Request(route, (draw.choice(TEXTS),), (each,), draw.random() < 0.5, seed, _LENGTH)


def _ask(server: LlamaServer, request: Request, **more: object) -> rules.Exchange:
    sampling = {"temperature": 0} if request.seed is None else {"seed": request.seed}
    fields = {
        dialects.LIMIT: request.length,
        **sampling,
        **request.beside,
        **{each.name: each.value for each in request.fields},
        **more,
    }
    body = dialects.body_for(request.dialect, [str(request.parts[0])], fields, request.stream)
    reply = server.endpoint.send("POST", request.route.partition(" ")[2], body).accepted()
    return rules.Exchange(request, body, dialects.read(request.dialect, reply.body, request.stream))


def _judge_text(case: Case, mine: rules.Exchange, deployment: Deployment) -> None:
    """Only greedy text counts, up to its first near-tie: rounding moves all else."""
    plain = deployment.engine.server_under(deployment.line.without_speculation())
    asking = {"n_probs": 2} if mine.request.dialect == "completion" else {"logprobs": True, "top_logprobs": 2}
    unbent = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "dry_multiplier": 0}
    request = replace(mine.request, stream=False)
    got, wanted = (
        _ask(deployment.server, mine.request, **unbent).said,
        _ask(plain, request, cache_prompt=False, **asking, **unbent).said,
    )
    case.text, margin = got.texts[0], max(_LEAST_MARGIN, 4 * plain.tolerance)
    # Where a parser has taken a thought or white space out, tokens no longer tell where in the text a tie is.
    is_verbatim = sum(wanted.widths) == len(wanted.texts[0])
    case.firm = rules.firm_length(wanted, margin) if is_verbatim else 0
    at = shared_length(got.texts[0], wanted.texts[0])
    if got.texts[0] != wanted.texts[0] and (case.firm is None or at < case.firm):
        breach(case, SAME_ANSWER, "text", f"it gives {got.texts[0]!r}, and a cold start {wanted.texts[0]!r}")


def ask_all(deployment: Deployment, requests: Iterator[Request], ledger: Ledger) -> None:
    server = deployment.server
    for index, request in enumerate(requests, 1):
        with ledger.case(f"request {index}", str(request), about=" ".join(request.features)) as case:
            case.fields = [each.name for each in request.fields]
            mine = _ask(server, request)
            rules.takes_effect(case, mine)
            if not request.fields:
                _judge_text(case, mine, deployment)
        if server.endpoint.spoiled:
            server = deployment.private_server()
