"""pins.toml: what a project has pinned."""

import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.devices import CPU, DEVICES
from pinproof.errors import BadInput
from pinproof.files import TomlFile, check_format, read_text, suggestion, user_path
from pinproof.pins.install import PIN_KINDS, check_kind
from pinproof.pins.pin import Pin, parse_pin
from pinproof.pins.source import git_bytes

FORMAT = 1
_SETTINGS = ("model", "draft_model", "traces", "client", "server_args", "models")
_LISTS = ("checks", "templates", "relies_on", "families")
_TABLES = [device.name for device in DEVICES.values() if device is not CPU]


@dataclass
class Pins:
    pins: dict[str, Pin] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # defaults for the options of the same names
    lists: dict[str, tuple[str, ...]] = field(default_factory=dict)  # likewise, where there may be several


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
            file = TomlFile(f"{revision[:12]}:{path.name}", read_text(Path(copy.name)))
    else:
        file = TomlFile(path)
    check_format(file.data.get("format", FORMAT), FORMAT, file.where("format"))
    file.check_keys(file.data, ["format", *PIN_KINDS, *_SETTINGS, *_LISTS, *_TABLES])
    tables = {name: file.data.get(name, {}) for name in _TABLES}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise BadInput(f"{file.where(name)}: {name} must be a table, [{name}]")
        if stray := next((key for key in table if key in (*_SETTINGS, *_LISTS)), None):
            raise BadInput(f"{file.where(stray, name)}: [{name}] holds only pins; move {stray} above it")
        file.check_keys(table, PIN_KINDS, name)
    result = Pins()
    for section, table in {"": file.data, **tables}.items():
        for target in [name for name in PIN_KINDS if name in table]:
            pin = _pin(file, section, target, table[target], path.parent)
            if section in ("", device):
                result.pins[target] = pin
    for key in [name for name in _SETTINGS if name in file.data]:
        if not isinstance(value := file.data[key], str):
            raise BadInput(f"{file.where(key)}: {key} must be text, in quotes")
        is_path = key in ("model", "draft_model", "traces")
        result.settings[key] = located(value.strip(), path.parent) if is_path else value.strip()
    result.lists = {key: _list(file, key, path.parent) for key in _LISTS if key in file.data}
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


def _list(file: TomlFile, key: str, folder: Path) -> tuple[str, ...]:
    values = file.data[key] if isinstance(file.data[key], list) else [file.data[key]]
    if not values or not all(isinstance(value, str) and value.strip() for value in values):
        raise BadInput(f"{file.where(key)}: {key} must be text in quotes, or a list of texts that is not empty")
    if key == "relies_on":
        return tuple(parse_promises(",".join(values), f"{file.where(key)}: {key}"))
    if key == "families":
        return tuple(_family(name.strip().lower(), file.where(key)) for value in values for name in value.split(","))
    return tuple(str(user_path(value.strip(), folder)) for value in values)


def _family(name: str, where: str) -> str:
    """A misspelt family would put the real one outside what is relied on."""
    import gguf

    if name not in (names := list(gguf.MODEL_ARCH_NAMES.values())) and not resources.names_family(name):
        raise BadInput(f"{where}: there is no model family {name!r}; {suggestion(name, names)[:200]}")
    return name


def _pin(file: TomlFile, section: str, target: str, value: Any, folder: Path) -> Pin:
    checksum = ""
    if isinstance(value, dict):
        file.check_keys(value, ("pin", "sha256"), target)
        value, checksum = value.get("pin", ""), str(value.get("sha256", "")).strip().lower()
    try:
        if checksum and not re.fullmatch("[0-9a-f]{64}", checksum):
            raise BadInput("sha256 must be 64 hexadecimal digits")
        return check_kind(target, replace(parse_pin(value, folder), sha256=checksum))
    except BadInput as error:
        raise BadInput(f"{file.where(target, section)}: {error}") from None
