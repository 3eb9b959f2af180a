"""The program of a systemd unit, or the container of a Quadlet."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pinproof.config.places import Places
from pinproof.config.repository.deployments import trail, variables
from pinproof.config.repository.deployments.service import Service, filled
from pinproof.config.repository.env_files import or_its_example
from pinproof.config.words import UNSET, Value
from pinproof.errors import BadInput
from pinproof.system.files import user_path

_REFERENCE = r"\$\{(\w+)\}"
_DROP_IN = re.compile(r"([^/]+\.(?:service|container))\.d/[^/]+\.conf$")
_INSTANCE = re.compile(r"@([\w-]+)\.")


def unit_of(name: str) -> str | None:
    """The name of the unit, if the file is a drop-in."""
    found = _DROP_IN.search(name)
    return found and found[1]


def extends(drop_in: str, unit: str) -> bool:
    """A drop-in may be for one instance of a template, for all units with a prefix, or for what a Quadlet becomes."""
    target, own = (Path(each).stem for each in (unit_of(drop_in) or "", unit))
    is_prefix = target.endswith("-") and own.startswith(target)
    return bool(target) and (is_prefix or own in (target, re.sub(r"@.*", "@", target)))


def read_units(path: Path, name: str, drop_ins: Sequence[Path]) -> Iterator[Service]:
    """Those beside the unit always hold. Any other folder of them is for one host or instance, and is a server too."""
    own = {*path.with_name(f"{path.name}.d").glob("*.conf")}
    own |= {each for each in drop_ins if each.parent.parent == path.parent and not _INSTANCE.search(each.parent.name)}
    folders = sorted({each.parent for each in drop_ins if each not in own})
    if not (folders and "@." in path.name):
        yield _unit([path, *sorted(own, key=lambda each: each.name)], name)
    for folder in folders:
        files = {each.name: each for each in (*own, *drop_ins) if each in own or each.parent == folder}
        instance = found[1] if (found := _INSTANCE.search(folder.name)) else ""
        service = _unit([path, *map(files.__getitem__, sorted(files))], name, instance)
        yield replace(
            service, name=f"{service.name}.{instance or Path(os.path.relpath(folder.parent, path.parent)).name}"
        )


def read_drop_ins(folder: Path, name: str) -> Service:
    """Of a unit that the repository does not hold."""
    return replace(_unit(sorted(folder.glob("*.conf")), name), name=folder.name.partition(".")[0])


def _entries(files: Sequence[Path], instance: str) -> Iterator[tuple[str, str, int]]:
    """configparser would keep only the last of a key that is repeated."""
    for file in files:
        text = trail.read(file)
        text = re.sub("%[iI]", instance, text) if instance else text
        for found in re.finditer(r"(?m)^[ \t]*(\w+)[ \t]*=((?:.*\\[ \t]*\n(?:[ \t]*[#;].*\n)*)*.*)", text):
            value = re.sub(r"\\[ \t]*\n(?:[ \t]*[#;].*\n)*", " ", found[2]).strip()
            specified = value.replace("%h", str(Path.home())).replace("%%", "%")
            yield found[1], specified, text.count("\n", 0, found.start()) + 1


def _split(text: str, where: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(f"{where}: the line cannot be read: {str(error).lower()}") from None


def _unit(files: Sequence[Path], name: str, instance: str = "") -> Service:
    path = files[0]
    given, from_files, unread = dict[str, Value](), dict[str, Value](), list[str]()
    last: dict[str, tuple[str, int]] = {}
    mounts: list[tuple[str, Path]] = []
    for key, text, line in _entries(files, instance):
        last[key] = text, line
        if key == "Environment":
            pairs = map(Value.assignment, map(Value.of, _split(text, f"{name}:{line}")))
            given = given | dict(filter(None, pairs)) if text else {}
        elif key == "EnvironmentFile" and text:
            # A repository keeps it beside the unit, and installs it elsewhere.
            beside = (each.parent / Path(text).name.lstrip("-") for each in reversed(files))
            places = (*beside, user_path(text.lstrip("-"), path.parent))
            if file := next(filter(Path.is_file, (*places, *map(or_its_example, places))), None):
                from_files |= variables.from_file(file)
            if file not in places and not text.startswith("-"):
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
