"""Server-sent events, as they arrive."""

import json
import re
from typing import Any

from pinproof.checks.traces.store import Json

_LAST_TYPES = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")


class EventReader:
    def __init__(self, request: Json | None = None) -> None:
        self.events: list[Any] = []
        self.ended = False  # its last event has come
        self.malformed = False
        self._rest = b""
        self._stops_due = _replies_to(request or {})

    def feed(self, chunk: bytes) -> None:
        *lines, self._rest = re.split(rb"\r\n|\n|\r", self._rest + chunk)
        for line in lines:
            name, _, data = line.decode(errors="replace").partition(":")
            if name in ("data", "error"):
                self._take(name, data.strip())

    def _take(self, name: str, data: str) -> None:
        if data == "[DONE]":
            self.ended = True
            return
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            self.malformed |= bool(data)
            return
        self.events.append(event := {"error": event} if name == "error" else event)  # as old builds send one
        if isinstance(event, dict):
            self._stops_due -= event.get("stop") is True
            self.ended |= not self._stops_due or bool(event.get("error")) or event.get("type") in _LAST_TYPES


def _replies_to(request: Json) -> int:
    prompt, copies = request.get("prompt"), request.get("n_cmpl", request.get("n"))
    several = isinstance(prompt, list) and prompt and not any(isinstance(part, int) for part in prompt)
    return (len(request["prompt"]) if several else 1) * (copies if isinstance(copies, int) and copies > 0 else 1)


def is_stream(body: bytes) -> bool:
    return body.lstrip().startswith((b"data:", b"event:", b"error:", b":"))


def read_events(body: bytes, request: Json | None = None) -> EventReader:
    reader = EventReader(request)
    reader.feed(body + b"\n")
    return reader


def parse_body(body: bytes) -> Any:
    """A JSON reply, or a stream's events; anything else stays text."""
    if is_stream(body):
        reader = read_events(body)
        return body.decode(errors="replace") if reader.malformed else reader.events
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
