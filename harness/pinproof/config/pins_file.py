"""pins.toml: what a project has pinned."""

import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin, pin_for
from pinproof.config.targets import KINDS
from pinproof.errors import BadInput
from pinproof.system import outlet, resources
from pinproof.system.files import read_text, suggestion, user_path
from pinproof.system.git import git_bytes
from pinproof.system.toml import Table, Texts, TomlFile

FORMAT = 1


class _Pinned(Table):
    pin: str
    sha256: str = ""


def _spelt_out(given: Any) -> Any:
    return {key: str(value) for key, value in (given if isinstance(given, dict) else {"pin": given}).items()}


_Pin = Annotated[_Pinned | None, BeforeValidator(_spelt_out)]


class _Targets(Table):
    llama: _Pin = None
    jev: _Pin = None
    ik: _Pin = None

    @classmethod
    def stray(cls, key: str) -> str:
        return f"this table holds only pins; move {key} above it" if key in _File.model_fields else super().stray(key)


class _File(_Targets):
    model: str | None = None
    draft_model: str | None = None
    traces: str | None = None
    client: str | None = None
    server_args: str | None = None
    models: str | None = None
    program: str | None = None
    proxy_build: str | None = None
    proxy_start: str | None = None
    checks: Texts = ()
    templates: Texts = ()
    relies_on: Texts = ()
    families: Texts = ()
    deployment: Texts = ()
    pinned_in: Texts = ()
    ignore_unread: Texts = ()
    stand_ins: dict[str, str] = {}  # noqa: RUF012
    cuda: _Targets = _Targets()
    vulkan: _Targets = _Targets()
    lavapipe: _Targets = _Targets()


@dataclass
class Pins:
    pins: dict[str, Pin] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # defaults for the options of the same names
    lists: dict[str, tuple[str, ...]] = field(default_factory=dict)  # likewise, where there may be several
    stand_ins: dict[str, str] = field(default_factory=dict)  # by the name of a file that this machine lacks


def find_pins(explicit: str | None = None) -> Path:
    if explicit:
        return user_path(explicit)
    local = user_path("pins.toml")
    return local if local.exists() or local.is_symlink() else resources.PINS


def load_pins(path: Path, device: str = CPU.name, revision: str = "") -> Pins:
    """Read the file, as it is or as it was at a git revision. Relative paths start from its folder."""
    if revision:
        with tempfile.NamedTemporaryFile(prefix="pinproof-") as copy:
            Path(copy.name).write_bytes(git_bytes(path.parent, "show", f"{revision}:./{path.name}"))
            file = TomlFile(f"{revision[:12]}:{path.name}", FORMAT, read_text(Path(copy.name)))
    else:
        file = TomlFile(path, FORMAT)
    result, given = Pins(), file.read(_File)
    outlet.withhold_credentials(given.model_dump())
    for section in DEVICES:
        place, table = ((), given) if section == CPU.name else ((section,), getattr(given, section))
        for target in [name for name in KINDS if getattr(table, name)]:
            with file.blaming(*place, target):
                pin = _pin(target, getattr(table, target), path.parent)
            if section in (CPU.name, device):
                result.pins[target] = pin
    for name, value in given.stand_ins.items():
        result.stand_ins[name] = value if value in ("probe", "none") else located(value.strip(), path.parent)
    for key, value in given:
        if isinstance(value, str):
            is_path = key in ("model", "draft_model", "traces")
            result.settings[key] = located(value.strip(), path.parent) if is_path else value.strip()
        elif isinstance(value, tuple) and value:
            with file.blaming(key):
                result.lists[key] = _list(key, value, path.parent)
    return result


def located(name: str, base: Path | None = None) -> str:
    """The name of a model or a folder, with a path in it made absolute."""
    if name.startswith("twin:"):
        return "twin:" + located(name.removeprefix("twin:"), base)
    return name if name.startswith(("hf:", "probe:")) else str(user_path(name, base))


def parse_promises(text: str | None, where: str = "--only") -> list[str]:
    names = [name.strip().lower().replace("-", "_") for name in (text or "").split(",") if name.strip()]
    if text is not None and not names:
        raise BadInput(f"{where} names no promise; choose from {', '.join(resources.FOLDERS)}")
    for name in names:
        if name not in (*resources.FOLDERS, resources.CUSTOM):
            raise BadInput(f"{where}: there is no promise {name!r}; {suggestion(name, resources.FOLDERS)}")
    return names


def _list(key: str, values: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    if key == "relies_on":
        return tuple(parse_promises(",".join(values), key))
    if key == "pinned_in" or values == ("none",):
        return values
    if key == "families":
        return tuple(_family(name.strip().lower()) for value in values for name in value.split(","))
    return tuple(str(user_path(value, folder)) for value in values)


def _family(name: str) -> str:
    """A misspelt family would put the real one outside what is relied on."""
    import gguf

    if name not in (names := list(gguf.MODEL_ARCH_NAMES.values())) and not resources.names_family(name):
        raise BadInput(f"there is no model family {name!r}; {suggestion(name, names)[:200]}")
    return name


def _pin(target: str, given: _Pinned, folder: Path) -> Pin:
    if (checksum := given.sha256.strip().lower()) and not re.fullmatch("[0-9a-f]{64}", checksum):
        raise BadInput("sha256 must be 64 hexadecimal digits")
    return pin_for(target, replace(parse_pin(given.pin, folder), sha256=checksum))
