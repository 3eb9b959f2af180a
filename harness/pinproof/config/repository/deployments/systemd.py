"""The program of a systemd unit, or the container of a Quadlet."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from pinproof.config.places import Places
from pinproof.config.repository.deployments import variables
from pinproof.config.repository.deployments.service import Service, filled
from pinproof.config.words import UNSET, Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text, user_path

_REFERENCE = r"\$\{(\w+)\}"


def _entries(path: Path) -> Iterator[tuple[str, str, int]]:
    """With those of its drop-ins. configparser would keep only the last of a key that is repeated."""
    for file in (path, *sorted(path.with_name(f"{path.name}.d").glob("*.conf"))):
        text = read_text(file)
        for found in re.finditer(r"(?m)^[ \t]*(\w+)[ \t]*=((?:.*\\[ \t]*\n(?:[ \t]*[#;].*\n)*)*.*)", text):
            value = re.sub(r"\\[ \t]*\n(?:[ \t]*[#;].*\n)*", " ", found[2]).strip()
            specified = value.replace("%h", str(Path.home())).replace("%%", "%")
            yield found[1], specified, text.count("\n", 0, found.start()) + 1


def _split(text: str, where: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(f"{where}: the line cannot be read: {str(error).lower()}") from None


def read_unit(path: Path, name: str) -> Service:
    given, from_files, unread = dict[str, Value](), dict[str, Value](), list[str]()
    last: dict[str, tuple[str, int]] = {}
    mounts: list[tuple[str, Path]] = []
    for key, text, line in _entries(path):
        last[key] = text, line
        if key == "Environment":
            pairs = map(Value.assignment, map(Value.of, _split(text, f"{name}:{line}")))
            given = given | dict(filter(None, pairs)) if text else {}
        elif key == "EnvironmentFile" and text:
            # A repository keeps it beside the unit, and installs it elsewhere.
            places = (path.with_name(Path(text).name.lstrip("-")), user_path(text.lstrip("-"), path.parent))
            if file := next(filter(Path.is_file, places), None):
                from_files |= variables.from_file(file)
            elif not text.startswith("-"):
                unread.append(f"its EnvironmentFile {text}")
        elif key == "Volume" and text.startswith(("/", ".")) and ":" in text:
            mounts.append((text.split(":")[1], user_path(text.split(":")[0], path.parent)))
    found, image = given | from_files, last.get("Image", ("", 0))[0]
    text, line = last.get("Exec" if image else "ExecStart", ("", 1))
    words: list[Value] = []
    for word in _split(text if image else text.lstrip("-+!:"), where := f"{name}:{line}"):
        value = filled(re.sub(r"^\$(\w+)$", r"${\1}", word), _REFERENCE, found)
        words += value.split() if re.fullmatch(r"\$\w+", word) and UNSET not in value.text else [value]
    folder = user_path(last.get("WorkingDirectory", (".", 0))[0].lstrip("-"), path.parent)
    at = 0 if image else 1
    place = Places(folder if folder.is_dir() else path.parent, tuple(mounts) if image else None)
    return Service(
        path.stem.rstrip("@"), where, place, image, tuple(words[:at]), tuple(words[at:]), found, tuple(unread)
    )
