"""Reading files as people save them, and writing files so that an interruption damages nothing."""

import difflib
import fcntl
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator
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


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines of a UTF-8 or UTF-16 file, with any line ending, one at a time."""
    number = 0
    try:
        with path.open("rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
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


def umask() -> int:
    """The usual way to read it sets it for a moment, under the feet of other threads."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe").mkdir()
        return ~Path(folder, "probe").stat().st_mode & 0o777


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[str]]:
    """Write a file that appears whole or not at all. It gets no permission that `mode` or the old file lacks."""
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
        os.chmod(draft, mode & (path.stat().st_mode if path.exists() else ~umask()))
        os.replace(draft, path)
    except OSError as error:
        raise CannotVerify(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def editing(path: Path) -> Iterator[None]:
    """For reading a file and then replacing it, where two runs can meet. The lock is on its folder, which stays."""
    try:
        (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise CannotVerify(f"cannot write {path}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def with_line_ends_of(path: Path, text: str) -> str:
    return text.replace("\n", "\r\n") if path.is_file() and b"\r\n" in path.read_bytes() else text


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")
