"""Trace files: JSON Lines, a header and then one exchange a line. They are read and written a line at a time."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinproof.errors import BadInput, CannotVerify
from pinproof.files import check_format, parse_json, read_lines, suggestion, write_text

FORMAT = 1
COMPLETION, CHAT, SYSTEMONE = ROUTES = ("/completion", "/v1/chat/completions", "/v1/systemone")
_ALIASES = {"/completions": COMPLETION, "/chat/completions": CHAT}
_KEYS = ("path", "request", "status", "response")
Json = dict[str, Any]


@dataclass
class Recorded:
    path: str
    request: Json
    status: int
    response: Any  # the JSON reply, or a stream's list of events
    where: str = ""

    def line(self) -> str:
        text = json.dumps({key: getattr(self, key) for key in _KEYS}, ensure_ascii=False)
        # Editors break lines at the first two, and the rest cannot be written as UTF-8.
        return re.sub("[\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found.group()):04x}", text) + "\n"


def route_of(path: str) -> str | None:
    bare = re.sub(r"^https?://[^/]*|\?.*", "", path.strip()).rstrip("/")
    return _ALIASES.get(bare, bare if bare in ROUTES else None)


def header_line(model: Json | None, pin: str) -> str:
    return json.dumps({"format": FORMAT, "model": model, "recorded_on": pin}) + "\n"


def trace_files(folder: Path) -> list[Path]:
    if not folder.exists():
        raise BadInput(f"there are no traces at {folder}; `pinproof record` makes them")
    files = [folder] if folder.is_file() else sorted(path for path in folder.iterdir() if _is_trace(path))
    if not files:
        raise BadInput(f"{folder} holds no trace (*.jsonl); `pinproof record` makes them")
    for path in files:
        read_header(path)
    return files


def _is_trace(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and not path.name.startswith(".")


def objects(path: Path) -> Iterator[tuple[str, Json]]:
    """Each line's place and JSON object."""
    for number, line in read_lines(path):
        if line.strip(" \t\n\x1a"):
            if not isinstance(value := parse_json(line.rstrip("\n\x1a"), path, number), dict):
                raise BadInput(f"{path}:{number}: expected a JSON object on each line")
            yield f"{path}:{number}", value


def read_header(path: Path) -> Json:
    where, header = next(objects(path), (f"{path}:1", {}))
    if "format" not in header:
        raise BadInput(f"{where}: this is not a trace, which starts with its format; try `pinproof record --import`")
    return _header(where, header)


def _header(where: str, header: Json) -> Json:
    check_format(header["format"], FORMAT, where)
    _check_keys(where, header, ("format", "model", "recorded_on"))
    if not isinstance(header.get("model"), dict | None):
        raise BadInput(f"{where}: model must be an object or null")
    return header


def _check_keys(where: str, value: Json, known: tuple[str, ...]) -> None:
    for key in value:
        if key not in known:
            raise BadInput(f"{where}: unknown key {key!r}; {suggestion(key, known)}")


def read_exchanges(path: Path) -> Iterator[Recorded]:
    model = read_header(path).get("model")
    for where, value in objects(path):
        if "format" not in value:
            _check_keys(where, value, _KEYS)
            yield as_exchange(where, value)
        elif _header(where, value).get("model") != model:  # files joined with cat are fine otherwise
            raise BadInput(f"{where}: from here on the trace was recorded with another model")


def as_exchange(where: str, value: Json) -> Recorded:
    for key in ("path", "request", "response"):
        if key not in value:
            raise BadInput(f"{where}: the exchange has no {key}")
    route, status = route_of(str(value["path"])), str(value.get("status", 200)).strip().removesuffix(".0")
    if route is None:
        raise BadInput(f"{where}: the path {value['path']!r} is none of {', '.join(ROUTES)}")
    if not isinstance(value["request"], dict):
        raise BadInput(f"{where}: request must be a JSON object")
    if not re.fullmatch("[1-5][0-9][0-9]", status):
        raise BadInput(f"{where}: status must be an HTTP status")
    return Recorded(route, value["request"], int(status), value["response"], where)


class Appender:
    """A new trace that grows by whole lines, so that it can be read however the recording ends."""

    def __init__(self, path: Path) -> None:
        self.count = 0
        self._path, self._lock, self._open = path, threading.Lock(), True

    def append(self, exchange: Recorded, heading: Callable[[], str]) -> None:
        with self._lock:
            if not self._open:
                return
            if not self.count:
                write_text(self._path, heading() + exchange.line())
            else:
                size = self._path.stat().st_size
                try:
                    with self._path.open("a", encoding="utf-8") as trace:
                        trace.write(exchange.line())
                except OSError as error:
                    os.truncate(self._path, size)
                    raise CannotVerify(f"cannot write {self._path}: {error.strerror}") from None
            self.count += 1

    def close(self) -> None:
        with self._lock:
            self._open = False
