"""Turns traffic into trace lines. Headers and query strings are never stored, and neither is any credential."""

import http.client
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pinproof.checks.traces.choice import HoldsCredential, chosen, unread_fields
from pinproof.checks.traces.events import EventReader, parse_body
from pinproof.checks.traces.secrets import offered
from pinproof.checks.traces.store import (
    CHAT,
    COMPLETION,
    RERANK,
    SYSTEMONE,
    Json,
    Recorded,
    as_exchange,
    objects,
    route_of,
)
from pinproof.errors import BadInput
from pinproof.servers.relay import Request, Response, forward, json_response
from pinproof.system.files import parse_json, suggestion

_IMPORT_KEYS = ("path", "url", "request", "response", "status")
_SAY_NOTHING_OF_THE_BUILD = (401, 403, 429, 503)  # a refused key, a rate limit and a busy server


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
            why = f"HTTP {response.status}" if isinstance(sent, dict) else "no JSON object"
            passed_over(f"{name}: {why if route else 'not a recorded route'}")
            return response

        def store(reply: Any) -> None:
            exchange = Recorded(route, sent, response.status, reply)
            if kept := _kept(exchange, offered(request.headers, request.path), passed_over):
                keep(kept, request)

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


def imported(path: Path, passed_over: Callable[[str], None]) -> Iterator[Recorded]:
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
        if kept := _kept(as_exchange(where, value), offered(headers, str(value["path"])), passed_over):
            yield kept


def _kept(exchange: Recorded, keys: list[str], passed_over: Callable[[str], None]) -> Recorded | None:
    try:
        kept = chosen(exchange, keys)
    except HoldsCredential as kind:
        passed_over(f"POST {exchange.path}: left out, as its text holds a credential ({kind})")
        return None
    for name in unread_fields(exchange):
        passed_over(
            f"the field {name if name.isidentifier() and len(name) < 32 else '...'}, which no known build reads"
        )
    return kept


def _place(where: str) -> tuple[str, int]:
    file, _, line = where.rpartition(":")
    return file, int(line)


def _guess_route(request: Json | None) -> str:
    keys = request if isinstance(request, dict) else {}
    telling = {"messages": CHAT, "questions": SYSTEMONE, "documents": RERANK}
    return next((route for key, route in telling.items() if key in keys), COMPLETION)
