"""Trace files: JSON Lines, a header and then one exchange a line. They are read and written a line at a time."""

import fcntl
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinproof.errors import BadInput, CannotVerify
from pinproof.system import outlet
from pinproof.system.files import check_format, parse_json, read_lines, suggestion

FORMAT = 1
COMPLETION, CHAT, SYSTEMONE, TEXT, EMBEDDINGS, RERANK, RESPONSES, MESSAGES = ROUTES = (
    "/completion",
    "/v1/chat/completions",
    "/v1/systemone",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/rerank",
    "/v1/responses",
    "/v1/messages",
)
_ALIASES = {"/completions": COMPLETION, "/chat/completions": CHAT, "/responses": RESPONSES}
_ALIASES |= dict.fromkeys(("/rerank", "/reranking", "/v1/reranking"), RERANK)
_KEYS = ("path", "request", "status", "response")
Json = dict[str, Any]


@dataclass
class Recorded:
    path: str
    request: Json
    status: int
    response: Any  # the JSON reply, or a stream's list of events
    where: str = ""

    @property
    def place(self) -> str:
        """The file's name and the line, with no path of this machine."""
        return self.where.rpartition("/")[2]

    def line(self) -> str:
        text = json.dumps({key: getattr(self, key) for key in _KEYS}, ensure_ascii=False)
        # Editors break lines at the first two, and the rest cannot be written as UTF-8.
        return re.sub("[\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found.group()):04x}", text) + "\n"


def _bare(path: str) -> str:
    return re.sub(r"^https?://[^/]*|\?.*", "", path.strip()).rstrip("/")


def route_of(path: str) -> str | None:
    bare = _bare(path)
    return _ALIASES.get(bare, bare if bare in ROUTES else None)


def header_line(model: Json | None, pin: str, launch: str = "") -> str:
    header = {"format": FORMAT, "model": model, "recorded_on": pin} | ({"launch": launch} if launch else {})
    return json.dumps(outlet.cleared_json(header)) + "\n"


def trace_files(folder: Path) -> list[Path]:
    """In its subfolders too."""
    if not folder.exists():
        raise BadInput(f"there are no traces at {folder}; `pinproof record` makes them")
    found = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    files = [folder] if folder.is_file() else sorted(path for path in found if _is_trace(path.relative_to(folder)))
    if not files:
        raise BadInput(f"{folder} holds no trace (*.jsonl); `pinproof record` makes them")
    for path in files:
        read_header(path)
    return files


def _is_trace(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl" and not any(part.startswith(".") for part in path.parts)


def trace_name(path: Path, folder: Path) -> str:
    return path.stem if path == folder else path.relative_to(folder).with_suffix("").as_posix()


def routes_in(path: Path) -> set[str]:
    if not (routes := {exchange.path for exchange in read_exchanges(path)}):
        raise BadInput(f"{path} holds no exchange, so it would verify nothing")
    return routes


def objects(path: Path) -> Iterator[tuple[str, Json]]:
    """Each line's place and JSON object."""
    outlet.derived_from([path])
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
    _check_keys(where, header, ("format", "model", "recorded_on", "launch"))
    if not isinstance(header.get("launch", ""), str):
        raise BadInput(f"{where}: launch must be text")
    if not isinstance(header.get("model"), dict | None):
        raise BadInput(f"{where}: model must be an object or null")
    return header


def _check_keys(where: str, value: Json, known: tuple[str, ...]) -> None:
    for key in value:
        if key not in known:
            raise BadInput(f"{where}: unknown key {key!r}; {suggestion(key, known)}")


def read_exchanges(path: Path) -> Iterator[Recorded]:
    first = read_header(path)
    for where, value in objects(path):
        if "format" not in value:
            _check_keys(where, value, _KEYS)
            yield as_exchange(where, value)
        else:  # files joined with cat are fine otherwise
            for key, name in (("model", "model"), ("launch", "launch line")):
                if _header(where, value).get(key) != first.get(key):
                    raise BadInput(f"{where}: from here on the trace was recorded with another {name}")


def as_exchange(where: str, value: Json) -> Recorded:
    for key in ("path", "request", "response"):
        if key not in value:
            raise BadInput(f"{where}: the exchange has no {key}")
    route, status = route_of(str(value["path"])), str(value.get("status", 200)).strip().removesuffix(".0")
    if route is None:
        raise BadInput(f"{where}: the path {_bare(str(value['path']))!r} is none of {', '.join(ROUTES)}")
    if not isinstance(value["request"], dict):
        raise BadInput(f"{where}: request must be a JSON object")
    if not re.fullmatch("[1-5][0-9][0-9]", status):
        raise BadInput(f"{where}: status must be an HTTP status")
    return Recorded(route, value["request"], int(status), value["response"], where)


@contextmanager
def claiming(path: Path) -> Iterator[None]:
    """Keeps other recorders, and updates, away from this trace for the length of the block."""
    marker = path.with_name(f".{path.name}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        claim = marker.open("a")
    except OSError as error:
        raise CannotVerify(f"cannot write {path}: {error.strerror}") from None
    with claim:
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(claim.fileno()), marker.stat()):
                raise BlockingIOError
        except (BlockingIOError, FileNotFoundError):
            raise BadInput(f"another recorder is writing {path}; end it first, or pass another --name") from None
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)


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
                with outlet.publishing(self._path) as draft:
                    draft.write(heading() + exchange.line())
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
