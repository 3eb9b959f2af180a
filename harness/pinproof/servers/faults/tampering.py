"""Ways of editing what goes to a real server, what comes back, and how it is started. Mutants are made of them."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from pinproof.servers.faults.mutant import Forward, Middleware
from pinproof.servers.relay import Request, Response
from pinproof.servers.runtime.instance import Command

Json = dict[str, Any]
Maker = Callable[[], Middleware]


def on_requests(edit: Callable[[Json], Json]) -> Maker:
    def middleware(request: Request, forward: Forward) -> Response:
        if isinstance(body := request.json, dict):
            request.body = json.dumps(edit(body)).encode()
        return forward(request)

    return lambda: middleware


def ignoring(*fields: str) -> Maker:
    return on_requests(lambda body: {key: value for key, value in body.items() if key not in fields})


def on_replies(edit: Callable[[Any, Request], Any], *, plain: bool = True, streamed: bool = True) -> Maker:
    """`edit` gets each JSON object of a served reply, and gives the one to send; None drops an event."""

    def middleware(request: Request, forward: Forward) -> Response:
        response = forward(request)
        if response.stream and streamed:
            response.stream = _edited_events(response.stream, lambda event: edit(event, request))
        elif plain and response.status == 200 and isinstance(reply := response.json, dict | list):
            edited = [edit(each, request) for each in reply] if isinstance(reply, list) else edit(reply, request)
            response.body = json.dumps(edited).encode()
        return response

    return lambda: middleware


def _edited_events(chunks: Iterable[bytes], edit: Callable[[Any], Any]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *events, rest = (rest + chunk).split(b"\n\n")
        for event in events:
            head, found, data = event.partition(b"data: {")
            if not found:
                yield event + b"\n\n"
            elif (edited := edit(json.loads(b"{" + data))) is not None:
                yield head + b"data: " + json.dumps(edited).encode() + b"\n\n"


def on_refusals(edit: Callable[[Response], Response]) -> Maker:
    def middleware(request: Request, forward: Forward) -> Response:
        response = forward(request)
        return edit(response) if response.status >= 400 else response

    return lambda: middleware


def relaunched(values: dict[str, str | None]) -> Callable[[Command], Command]:
    """Each of these flags gets another value, or with None is left out, its value with it."""

    def relaunch(command: Command) -> Command:
        words: list[str] = []
        flag = ""
        for word in command.argv:
            is_flag = word.startswith("-") and not word[1:2].isdigit()
            flag = word if is_flag else flag
            if (value := values.get(flag, word)) is not None:
                words.append(word if is_flag else value)
        return replace(command, argv=tuple(words))

    return relaunch
