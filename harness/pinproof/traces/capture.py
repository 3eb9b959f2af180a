"""Turns traffic into trace lines. Headers and query strings are never stored, and neither is any credential."""

import http.client
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pinproof.errors import BadInput
from pinproof.files import parse_json, suggestion
from pinproof.relay import Request, Response, forward, json_response
from pinproof.traces.store import CHAT, COMPLETION, SYSTEMONE, Json, Recorded, as_exchange, objects, route_of

_CREDENTIAL_KEY = re.compile(
    r"(x[-_]?)?(api[-_]?key|(access|auth|hf)[-_]?token)|authorization|password|secret|token", re.I
)
_CREDENTIAL_HEADER = re.compile(r"authorization|api-?key|token|cookie|secret", re.I)
# These differ from run to run and from machine to machine, and would bury a diff.
_VOLATILE = {"generation_settings", "prompt", "id", "created", "model", "system_fingerprint", "id_slot", "__verbose"}
_IMPORT_KEYS = ("path", "url", "request", "response", "status")
_SHORTEST_SECRET = 8


def cleaned(exchange: Recorded, secrets: Iterable[str] = ()) -> Recorded:
    def lean(event: Any) -> Any:
        if not isinstance(event, dict):
            return event
        kept = {key: value for key, value in event.items() if key not in _VOLATILE}
        if isinstance(timings := kept.get("timings"), dict):
            kept["timings"] = {key: value for key, value in timings.items() if key.endswith(("_n", "_accepted"))}
        return kept

    found = [*secrets, *(value for key, value in exchange.request.items() if _CREDENTIAL_KEY.fullmatch(key))]
    request = {key: value for key, value in exchange.request.items() if not _CREDENTIAL_KEY.fullmatch(key)}
    response = list(map(lean, exchange.response)) if isinstance(exchange.response, list) else lean(exchange.response)
    text = json.dumps([request, response])
    for secret in found:  # a server may echo one in an error
        if isinstance(secret, str) and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(json.dumps(secret)[1:-1], "[redacted]")
    request, response = json.loads(text)
    return Recorded(exchange.path, request, exchange.status, response, exchange.where)


def parse_body(body: bytes) -> Any:
    """A JSON reply, or a stream's events; anything else stays text."""
    text = body.decode(errors="replace")
    try:
        if not text.lstrip().startswith(("data:", "event:", ":")):
            return json.loads(text)
        payloads = [line[5:].strip() for line in text.split("\n") if line.startswith("data:")]
        return [json.loads(payload) for payload in payloads if payload != "[DONE]"]
    except (ValueError, RecursionError):
        return text


def _secrets(request: Request) -> list[str]:
    values = [value for name, value in request.headers.items() if _CREDENTIAL_HEADER.search(name)]
    return [word for value in values for word in re.split(r"[\s;=]+", value)]


def recording(
    upstream: Callable[[str], str], keep: Callable[[Recorded, Request], None]
) -> Callable[[Request], Response]:
    """A relay's behaviour that passes everything through, and keeps each whole exchange on a known route."""

    def behaviour(request: Request) -> Response:
        try:
            response = forward(upstream(request.path), request)
        except (OSError, http.client.HTTPException) as error:
            return json_response(
                {"error": {"code": 502, "message": f"pinproof record: the upstream failed: {error}"}}, 502
            )
        route, sent = route_of(request.path), request.json
        # A refused key, a busy server and a rate limit say nothing of the build.
        if not route or not isinstance(sent, dict) or response.status in (401, 403, 429, 503):
            return response

        def store(body: bytes) -> None:
            keep(cleaned(Recorded(route, sent, response.status, parse_body(body)), _secrets(request)), request)

        def tee(chunks: Iterable[bytes]) -> Iterator[bytes]:
            received, stored = bytearray(), False
            for chunk in chunks:
                received += chunk
                # Clients hang up on the last event, without waiting for the stream to close.
                last = received[received.rfind(b"\n\n", 0, -2) + 1 :]
                if not stored and last.endswith(b"\n\n") and re.search(rb'data: \[DONE\]|[{,] ?"stop": ?true', last):
                    stored = True
                    store(bytes(received))
                yield chunk

        if response.stream:
            response.stream = tee(response.stream)
        else:
            store(response.body)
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
        yield cleaned(as_exchange(where, value))


def _place(where: str) -> tuple[str, int]:
    file, _, line = where.rpartition(":")
    return file, int(line)


def _guess_route(request: Json | None) -> str:
    keys = request if isinstance(request, dict) else {}
    return CHAT if "messages" in keys else SYSTEMONE if "questions" in keys else COMPLETION
