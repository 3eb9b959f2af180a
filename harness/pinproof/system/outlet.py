"""The one way out of a run, for the terminal, reports, artifacts, trace headers, logs and error messages.

What is shown of a launch line is chosen in `config.written`. A server or a library can still quote a value that was
not chosen, so each output also has such values taken out here.
"""

import html
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any, TextIO
from urllib.parse import quote, unquote

import platformdirs

from pinproof.system import files, resources

HIDDEN = "[withheld]"
_SHORTEST, _SHORTEST_NUMBER, _FOUND_INSIDE_WORDS = 4, 6, 10
_URL = re.compile(r"[a-zA-Z][\w+.-]*://(?:([^\s/?]*)@)?[^\s?'\"]*(?:\?([^\s'\"]+))?")
_BARE_LOGIN = re.compile(r"([\w.%-]+:[^\s/@]+)@[\w.-]+:\d+")  # as a proxy's address may be written
_KEYS_WE_READ = ("LLAMA_API_KEY", "JEV_API_KEY", "JEV_REFERENCE_API_KEY", "HF_TOKEN")
_IDENTITIES = ("id", "pin", "not_run", "selected")  # later commands look these up, and the user typed them

_withheld: dict[str, str] = {}
_credentials: set[str] = set()
_source_modes: set[int] = set()


def withhold(values: Mapping[str, str], credentials: Iterable[str] = ()) -> None:
    """From now on each of these values leaves as the text beside it, such as `$NAME`."""
    for value, stand_in in values.items():
        for spelling in _spellings(value):
            _withheld.setdefault(spelling, stand_in)
    _credentials.update(credentials)


def known_credentials() -> list[str]:
    """Those of the withheld values that are keys, or variables of other programs."""
    return sorted(filter(_is_telling, _credentials))


def credentials_in_urls(text: str) -> dict[str, str]:
    parts = [part for found in _URL.finditer(text) for part in found.groups() if part] + _BARE_LOGIN.findall(text)
    pieces = (piece.partition("=")[2] or piece for part in parts for piece in re.split("[:&]", part))
    return {each: HIDDEN for part in (*parts, *pieces) for each in (part, unquote(part))}


def withhold_credentials(*texts: object) -> None:
    """The user and query of each URL in the texts and in the environment, and the keys that pinproof itself reads."""
    for text in (*texts, *os.environ.values()):
        withhold(credentials_in_urls(str(text)))
    withhold(keys := {os.environ[name].strip(): f"${name}" for name in _KEYS_WE_READ if name in os.environ}, keys)


def derived_from(paths: Iterable[Path]) -> None:
    """No later output is more readable than these files."""
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                _source_modes.add(stat.S_IMODE(path.stat().st_mode))


def cleared(text: str) -> str:
    return _without(text, _withheld)


def cleared_of_environment(text: str) -> str:
    """For what a server or a check has said. Both inherit the environment, and may print any of it."""
    return _without(text, _inherited(tuple(os.environ.items())) | _withheld)


def cleared_json(value: Any) -> Any:
    if not _withheld:
        return value
    if isinstance(value, dict):
        return {cleared_json(key): item if key in _IDENTITIES else cleared_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleared_json(item) for item in value]
    return cleared(value) if isinstance(value, str) else value


@contextmanager
def publishing(path: Path, mode: int = 0o666) -> Iterator[IO[str]]:
    """A file whose text is already chosen, since it must not be edited: the exchanges of a trace."""
    for source in _source_modes:
        mode &= 0o700 | source | (source & 0o044) >> 2
    with files.replacing(path, mode) as stream:
        yield stream


def publish_text(path: Path, text: str, mode: int = 0o666) -> None:
    with publishing(path, mode) as stream:
        stream.write(cleared(text))


def publish_json(path: Path, value: Any) -> None:
    text = json.dumps(value, indent=1)
    with publishing(path) as stream:
        stream.write((json.dumps(cleared_json(value), indent=1) if cleared(text) != text else text) + "\n")


class _Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(cleared(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def take_the_terminal() -> None:
    """For the rest of the process, so that a traceback passes through here too."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _Terminal):
            if isinstance(stream, io.TextIOWrapper):  # an engine's text may not fit the terminal's encoding
                stream.reconfigure(errors="backslashreplace")
            setattr(sys, name, _Terminal(stream))


def _without(text: str, values: Mapping[str, str]) -> str:
    found = sorted((value for value in values if value in text and _is_telling(value)), key=len, reverse=True)
    if not found:
        return text
    patterns = (
        re.escape(each) if len(each) >= _FOUND_INSIDE_WORDS else rf"(?:(?<!\w)|(?<=\\[nt])){re.escape(each)}(?!\w)"
        for each in found
    )
    return re.sub("|".join(patterns), lambda match: values[match.group()], text)


@lru_cache(maxsize=1)
def _inherited(environment: tuple[tuple[str, str], ...]) -> dict[str, str]:
    values = {spelling: f"${name}" for name, value in environment for spelling in _spellings(value)}
    return values | {f"{name}={value}": f"{name}=${name}" for name, value in environment if value}


@cache
def _spellings(value: str) -> set[str]:
    """As programs quote it. A log may also cut a value at the end of a line."""
    spellings = set[str]()
    for part in {value, value.strip(), *value.splitlines()} - {""}:
        spellings |= {part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1], repr(part)[1:-1]}
        spellings |= {html.escape(part), html.escape(part, quote=False), quote(part, safe="", errors="replace")}
        spellings |= {part.replace("'", quoted) for quoted in ("'\"'\"'", "'\\''")} | {re.sub(r"(\W)", r"\\\1", part)}
    return spellings


@cache
def _is_telling(value: str) -> bool:
    """To remove a value such as `4`, `error` or the working folder would garble the text, and give the value away."""
    if len(value.strip()) < (_SHORTEST_NUMBER if re.fullmatch(r"[-\d.]+", value) else _SHORTEST):
        return False
    places = (Path.cwd(), Path.home(), Path(os.environ.get("PINPROOF_CACHE") or platformdirs.user_cache_dir()))
    return not (any(place.is_relative_to(value) for place in places) or value in _own_words())


@cache
def _own_words() -> str:
    sources = [path for folder in (resources.PACKAGE, resources.SUITES) for path in folder.rglob("*.py")]
    sources += (resources.ROOT / "fixtures").rglob("*.toml")
    return "".join(path.read_text(encoding="utf-8") for path in sources)
