"""pins.toml: what a project has pinned."""

import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.errors import BadInput
from pinproof.files import TomlFile, check_format, read_text, user_path
from pinproof.pins.install import PIN_KINDS, check_kind
from pinproof.pins.pin import Pin, parse_pin
from pinproof.pins.source import git_bytes

FORMAT = 1
_SETTINGS = ("model", "draft_model", "traces", "client", "server_args")


@dataclass
class Pins:
    pins: dict[str, Pin] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)  # defaults for the options of the same names


def find_pins(explicit: str | None = None) -> Path:
    if explicit:
        return user_path(explicit)
    local = user_path("pins.toml")
    return local if local.exists() or local.is_symlink() else resources.PINS


def load_pins(path: Path, device: str = "cpu", revision: str = "") -> Pins:
    """Read the file, as it is or as it was at a git revision. Relative paths start from its folder."""
    if revision:
        with tempfile.NamedTemporaryFile(prefix="pinproof-") as copy:
            Path(copy.name).write_bytes(git_bytes(path.parent, "show", f"{revision}:./{path.name}"))
            file = TomlFile(f"{revision[:12]}:{path.name}", read_text(Path(copy.name)))
    else:
        file = TomlFile(path)
    check_format(file.data.get("format", FORMAT), FORMAT, file.where("format"))
    file.check_keys(file.data, ["format", *PIN_KINDS, *_SETTINGS, "cuda"])
    cuda = file.data.get("cuda", {})
    if not isinstance(cuda, dict):
        raise BadInput(f"{file.where('cuda')}: cuda must be a table, [cuda]")
    file.check_keys(cuda, PIN_KINDS, "cuda")
    result = Pins()
    for section, table in (("", file.data), ("cuda", cuda)):
        for target in [name for name in PIN_KINDS if name in table]:
            pin = _pin(file, section, target, table[target], path.parent)
            if section in ("", device):
                result.pins[target] = pin
    for key in [name for name in _SETTINGS if name in file.data]:
        if not isinstance(value := file.data[key], str):
            raise BadInput(f"{file.where(key)}: {key} must be text, in quotes")
        is_path = key in ("model", "draft_model", "traces") and not value.strip().startswith(("hf:", "probe:"))
        result.settings[key] = str(user_path(value.strip(), path.parent)) if is_path else value.strip()
    return result


def _pin(file: TomlFile, section: str, target: str, value: Any, folder: Path) -> Pin:
    checksum = ""
    if isinstance(value, dict):
        file.check_keys(value, ("pin", "sha256"), target)
        value, checksum = value.get("pin", ""), str(value.get("sha256", "")).strip().lower()
    try:
        if checksum and not re.fullmatch("[0-9a-f]{64}", checksum):
            raise BadInput("sha256 must be 64 hexadecimal digits")
        return replace(check_kind(target, parse_pin(value, folder)), sha256=checksum)
    except BadInput as error:
        raise BadInput(f"{file.where(target, section)}: {error}") from None
