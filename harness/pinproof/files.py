"""Reading files as people save them, and writing files so that an interruption damages nothing."""

import codecs
import difflib
import json
import os
import re
import tempfile
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pinproof.errors import BadInput, CannotVerify

MAX_FILE_BYTES = 4 << 20
MAX_LINE_CHARACTERS = 64 << 20
MAX_NESTING = 200

_UNDECODED = re.compile("[\udc80-\udcff]")
_JSON_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_BRACKET = re.compile(r"[\[\]{}]")


def user_path(text: str | Path, base: Path | None = None) -> Path:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise BadInput(f"the path {text} cannot be spelled in this locale; set LC_ALL=C.UTF-8") from None
    return Path(os.path.abspath((base or Path()) / os.path.expanduser(text)))


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[:2].count(0) == 1 and len(head) > 1:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines of a UTF-8 or UTF-16 file, with any line ending, one at a time."""
    number = 0
    try:
        with path.open("rb") as raw:
            encoding = _encoding(raw.read(4))
        with path.open(encoding=encoding, errors="surrogateescape") as text:
            while line := text.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > MAX_LINE_CHARACTERS:
                    raise BadInput(f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS >> 20} MiB")
                if not line.isascii() and _UNDECODED.search(line):
                    raise BadInput(f"{path}:{number}: this is not UTF-8 or UTF-16 text; save the file as UTF-8")
                yield number, line.lstrip("\ufeff")
    except UnicodeError as error:
        raise BadInput(f"{path}:{number + 1}: the text is damaged ({error}); save the file as UTF-8") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    # Some Windows tools end a text file with Ctrl-Z.
    return "".join(line for _, line in read_lines(path)).removesuffix("\x1a")


def parse_json(text: str, source: object, first_line: int = 1) -> Any:
    if text.count("[") + text.count("{") > MAX_NESTING:
        depth = 0
        for bracket in _BRACKET.finditer(_JSON_STRING.sub("", text)):
            depth += 1 if bracket.group() in "[{" else -1
            if depth > MAX_NESTING:
                raise BadInput(f"{source}:{first_line}: nested deeper than the limit of {MAX_NESTING}")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"{source}:{first_line + error.lineno - 1}:{error.colno}: not JSON: {error.msg}") from None
    except ValueError as error:
        raise BadInput(f"{source}:{first_line}: not JSON: {error}") from None


def suggestion(word: str, choices: Collection[str]) -> str:
    close = difflib.get_close_matches(word.strip().lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"


def check_format(found: object, newest: int, where: object) -> None:
    version = str(found).strip().removesuffix(".0")
    if not version.isdecimal():
        raise BadInput(f"{where}: format must be a whole number, such as {newest}")
    if version not in map(str, range(1, newest + 1)):
        raise BadInput(f"{where}: format {found!r} is not one that this pinproof reads (up to {newest}); upgrade it")


class TomlFile:
    """A parsed TOML file that can say on which line a mistake is."""

    def __init__(self, path: Path | str, text: str | None = None) -> None:
        self.path = path
        self._text = read_text(Path(path)) if text is None else text
        try:
            self.data = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            place = re.search(r"at line (\d+)", str(error))
            line = int(place[1]) if place else self._text.rstrip("\n").count("\n") + 1
            shown = self._text.split("\n")[line - 1].strip()[:80]
            raise BadInput(f"{path}:{line}: not valid TOML: {error}: {shown}") from None
        except (RecursionError, ValueError):
            raise BadInput(f"{path}: a value is nested too deeply or is too long") from None

    def where(self, key: str, section: str = "", occurrence: int = 0) -> str:
        """`file:line` of a key, looking from the given occurrence of a section's header on."""
        headers = list(re.finditer(rf"^[ \t]*\[+\s*{re.escape(section)}\s*\]", self._text, re.M)) if section else []
        start = headers[occurrence].start() if occurrence < len(headers) else 0
        found = re.compile(rf"^[ \t\[\"']*{re.escape(key)}\b", re.M).search(self._text, start)
        line = self._text.count("\n", 0, found.start() if found else start) + 1
        return f"{self.path}:{line}"

    def check_keys(
        self, table: Mapping[str, Any], known: Collection[str], section: str = "", occurrence: int = 0
    ) -> None:
        for key in table:
            if key not in known:
                raise BadInput(f"{self.where(key, section, occurrence)}: unknown key {key!r}; {suggestion(key, known)}")


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """Write a file that appears whole or not at all."""
    draft = None
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
                yield stream
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        os.chmod(draft, path.stat().st_mode if path.exists() else 0o644)
        os.replace(draft, path)
    except OSError as error:
        raise CannotVerify(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")
