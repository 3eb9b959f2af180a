"""Turns traffic into trace lines. Headers and query strings are never stored, and neither is any credential."""

import http.client
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pinproof.errors import BadInput
from pinproof.files import parse_json, suggestion
from pinproof.relay import Request, Response, forward, json_response
from pinproof.traces.events import EventReader, parse_body
from pinproof.traces.secrets import offered, redacted, without_credentials
from pinproof.traces.store import CHAT, COMPLETION, RERANK, SYSTEMONE, Json, Recorded, as_exchange, objects, route_of

__all__ = ["cleaned", "imported", "parse_body", "recording"]

# These differ from run to run and from machine to machine, and would bury a diff.
_VOLATILE = {"generation_settings", "prompt", "id", "created", "model", "system_fingerprint", "id_slot", "__verbose"}
_IMPORT_KEYS = ("path", "url", "request", "response", "status")
_SAY_NOTHING_OF_THE_BUILD = (401, 403, 429, 503)  # a refused key, a rate limit and a busy server


def cleaned(exchange: Recorded, secrets: Iterable[str] = ()) -> Recorded:
    def lean(event: Any) -> Any:
        if not isinstance(event, dict):
            return event
        kept = {key: value for key, value in event.items() if key not in _VOLATILE}
        if exchange.path != SYSTEMONE and "model" in event and event["model"] == exchange.request.get("model"):
            kept["model"] = event["model"]  # a client may count on the echo
        if isinstance(timings := kept.get("timings"), dict):
            kept["timings"] = {key: value for key, value in timings.items() if key.endswith(("_n", "_accepted"))}
        return kept

    found = list(secrets)
    request = without_credentials(exchange.request, found)
    response = list(map(lean, exchange.response)) if isinstance(exchange.response, list) else lean(exchange.response)
    response = without_credentials(response, found)
    # In a request only what looks like a real key is replaced: it is sent again as it is stored.
    request = redacted({"content": request}, found)["content"]
    return Recorded(exchange.path, request, exchange.status, redacted(response, found), exchange.where)


def recording(
    upstream: Callable[[str], str],
    keep: Callable[[Recorded, Request], None],
    passed_over: Callable[[str], None] = lambda why: None,
) -> Callable[[Request], Response]:
    """A relay's behaviour that passes everything through, and keeps each whole exchange on a known route."""

    def behaviour(request: Request) -> Response:
        route, sent, name = route_of(request.path), request.json, f"{request.method} {request.path.partition('?')[0]}"
        try:
            response = forward(upstream(request.path), request)
        except (OSError, http.client.HTTPException) as error:
            passed_over(f"{name}: the upstream failed")
            return json_response(
                {"error": {"code": 502, "message": f"pinproof record: the upstream failed: {error}"}}, 502
            )
        if not route or not isinstance(sent, dict) or response.status in _SAY_NOTHING_OF_THE_BUILD:
            why = (
                "not a recorded route"
                if not route
                else f"HTTP {response.status}"
                if isinstance(sent, dict)
                else "no JSON object"
            )
            passed_over(f"{name}: {why}")
            return response

        def store(reply: Any) -> None:
            secrets = offered(request.headers, request.path)
            keep(cleaned(Recorded(route, sent, response.status, reply), secrets), request)

        def tee(chunks: Iterable[bytes]) -> Iterator[bytes]:
            reader, stored = EventReader(sent), False
            try:
                for chunk in chunks:
                    reader.feed(chunk)
                    # Clients hang up on the last event, without waiting for the stream to close.
                    if reader.ended and not (stored or reader.malformed):
                        stored = True
                        store(reader.events)
                    yield chunk
                reader.feed(b"\n")
                if not (stored or reader.malformed) and (reader.ended or sent.get("response_fields")):
                    stored = True
                    store(reader.events)
            finally:
                if not stored:
                    passed_over(f"{name}: the stream was {'malformed' if reader.malformed else 'cut off'}")

        if response.stream:
            response.stream = tee(response.stream)
        else:
            store(parse_body(response.body))
        return response

    return behaviour


def imported(path: Path) -> Iterator[Recorded]:
    """Exchanges from somebody's JSON Lines log. Other keys, such as headers and times, are dropped."""
    for where, value in objects(path):
        if "format" in value and "request" not in value:
            continue
        for key in value.keys() - set(_IMPORT_KEYS):
            hint = suggestion(key, [name for name in _IMPORT_KEYS if name not in value])
            if hint.startswith("did you mean"):
                raise BadInput(f"{where}: unknown key {key!r}; {hint}")
        if isinstance(value.get("request"), str):
            value["request"] = parse_json(value["request"], *_place(where))
        if isinstance(value.get("response"), str):
            value["response"] = parse_body(value["response"].encode(errors="replace"))
        value.setdefault("path", value.get("url") or _guess_route(value.get("request")))
        headers = value["headers"] if isinstance(value.get("headers"), dict) else {}
        yield cleaned(as_exchange(where, value), offered(headers, str(value["path"])))


def _place(where: str) -> tuple[str, int]:
    file, _, line = where.rpartition(":")
    return file, int(line)


def _guess_route(request: Json | None) -> str:
    keys = request if isinstance(request, dict) else {}
    telling = {"messages": CHAT, "questions": SYSTEMONE, "documents": RERANK}
    return next((route for key, route in telling.items() if key in keys), COMPLETION)
