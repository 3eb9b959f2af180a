"""A router's preset: an INI file whose keys are flags of the servers that it starts."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pinproof.config.line import PRESET, LaunchLine, Setting, is_owned
from pinproof.config.written import credentials_within
from pinproof.system import outlet
from pinproof.system.cache import cached, digest, readers_of
from pinproof.system.files import read_text, write_text

_ENTRY = re.compile(r"^([ \t]*)([\w.-]+)([ \t]*=[ \t]*)([^\n#;]*[^\s#;])(.*)$", re.M)
_NEEDS_NO_KEY = re.compile(r"--api-key(-file)?")


def _setting(entry: re.Match[str]) -> Setting:
    key = entry[2]
    return Setting(key if key.isupper() else ("-" if len(key) < 4 else "--") + key.replace("_", "-"), (entry[4],))


def files_in_presets(line: LaunchLine) -> list[Path]:
    presets = (
        path for each in line.settings if re.fullmatch(PRESET, each.name) for path in each.files if path.is_file()
    )
    entries = (entry for path in presets for entry in _ENTRY.finditer(read_text(path)))
    return [path for entry in entries for path in _setting(entry).located(line.folder).files]


def edited_preset(path: Path, edit: Callable[[Setting], Setting | None]) -> Path:
    """A copy in the cache. What `edit` keeps stays as it is, mistakes included."""

    def rewritten(entry: re.Match[str]) -> str:
        if not (setting := edit(given := _setting(entry))):
            return ""
        key = entry[2] if setting.name == given.name else setting.name.lstrip("-")
        return "".join([entry[1], key, entry[3], *setting.values, entry[5]])

    outlet.derived_from([path])  # a router repeats it in its log and its list of models
    outlet.withhold(credentials_within(read_text(path)))
    text = _ENTRY.sub(rewritten, read_text(path))
    name = f"tools/preset-{digest(text, path.name, readers_of(path))[:12]}"
    return cached(name, lambda folder: write_text(folder / path.name, text), source=path).path / path.name


def with_private_presets(line: LaunchLine, path_of: Callable[[str], Path], on_gpu: bool) -> LaunchLine:
    """With copies that hold absolute paths, and none to write to. `path_of` makes a model that stands in."""
    replaced = list(line.replaced)

    def edit(setting: Setting) -> Setting | None:
        fitted = setting if on_gpu else setting.on_the_cpu()
        if not fitted or is_owned(setting) or _NEEDS_NO_KEY.fullmatch(setting.name):
            replaced.append(f"{setting.name.lstrip('-')} in the preset")
            return None
        if setting.values[0].startswith(("probe:", "twin:", "hf:")):
            return Setting(setting.name, (str(path_of(setting.values[0])),))
        return fitted.located(line.folder)

    def copied(setting: Setting) -> Setting:
        is_preset = re.fullmatch(PRESET, setting.name) and setting.files and setting.files[0].is_file()
        return Setting(setting.name, (str(edited_preset(setting.files[0], edit)),)) if is_preset else setting

    settings = tuple(map(copied, line.settings))
    return replace(line, settings=settings, replaced=tuple(dict.fromkeys(replaced)))
