"""What a deployment names and this machine lacks. A twin, a probe or a file of the user's choice stands in for it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pinproof.config.line import PRESET, LaunchLine, Setting, takes_a_file
from pinproof.config.preset import edited_preset
from pinproof.config.repository.checkout import Checkout

ANY_PROBE, NOTHING = "probe", "none"  # values of `stand_ins`
_ON_THE_HUB = r"https://(?:huggingface|hf)\.co/([\w.-]+/[\w.-]+)/resolve/\w+/([\w./-]*{})"
_FITS_ONE_MODEL = (
    r"-mm|-md|-hfd|--(mmproj.*|lora.*|control-vector.*|model-draft|spec-draft-model|hf-repo-draft)"
    r"|LLAMA_ARG_(MMPROJ.*|MODEL_DRAFT|SPEC_DRAFT_MODEL)"
)
_DRAFTS = re.compile(r"-md|-hfd|.*(?i:draft).*")
_FETCHES = re.compile(r"-hfd|-mmu|--(hf-repo-draft|mmproj-url)")


def _is_here(name: str) -> bool:
    """A checkout without Git LFS has a short text in place of a model."""
    with suppress(OSError), Path(name).open("rb") as file:
        return not file.read(30).startswith(b"version https://git-lfs")
    return Path(name).is_dir()


class Supplier:
    def __init__(self, checkout: Checkout, stand_ins: Mapping[str, str], model: str | None) -> None:
        """`model` is --model."""
        self._checkout, self._stand_ins, self._model = checkout, stand_ins, model
        self._absent: list[str] = []
        self._stood_in: list[str] = []

    def settled(self, line: LaunchLine) -> LaunchLine:
        self._absent, self._stood_in = [], []
        given = line.model or ("the model" if line.unread and not line.is_router else "")
        model = given and self._model_for(given, line.generates, " ".join([*line.flags, *line.variables]))
        if model.startswith("probe:") and model != given:
            dropped = line.names(_FITS_ONE_MODEL)
            line = line.without_speculation() if any(map(_DRAFTS.fullmatch, dropped)) else line
            line = line.without(_FITS_ONE_MODEL)
        found = {each: self._setting(each, line) for each in line.settings}
        line = replace(line, settings=tuple(filter(None, map(found.get, line.settings))), model=model)
        if any(_DRAFTS.fullmatch(each.name) for each, kept in found.items() if not kept):
            line = line.without_speculation()
        return replace(line, absent=tuple(dict.fromkeys(self._absent)), stood_in=tuple(self._stood_in))

    def _chosen(self, name: str) -> str | None:
        return self._stand_ins.get(name) or self._stand_ins.get(PurePosixPath(name).name)

    def _model_for(self, name: str, generates: bool, flags: str) -> str:
        if _is_here(name):
            return name
        shown = name if name.startswith("hf:") else PurePosixPath(name).name
        chosen = self._chosen(name) or (self._model if generates else None) or self._twin(name)
        if not chosen or chosen == ANY_PROBE:
            kind = "encoder" if re.search("(?i)rerank| rank", flags) else "hybrid" if "mtp" in flags else "attention"
            (self._stood_in if chosen else self._absent).append(
                f"{shown}; a probe stood in for it" if chosen else shown
            )
            return f"probe:{kind}"
        if chosen.startswith("twin:"):
            self._stood_in.append(f"the weights of {shown}; its twin stood in for it")
        elif chosen != name:
            self._stood_in.append(f"{shown}; {PurePosixPath(chosen).name} stood in for it")
        return chosen

    def _twin(self, name: str) -> str | None:
        """The hub has the header if the line, or a download elsewhere in the repository, names it there."""
        if name.startswith("hf:"):
            return f"twin:{name}"
        address = re.compile(_ON_THE_HUB.format(re.escape(PurePosixPath(name.partition("?")[0]).name)))
        found = address.match(name)
        for file in self._checkout.mentioning if not found and name.endswith(".gguf") else ():
            found = found or address.search(self._checkout.text_of(file))
        return found and f"twin:hf:{found[1]}:{found[2]}"

    def _setting(self, setting: Setting, line: LaunchLine) -> Setting | None:
        if re.fullmatch(PRESET, setting.name) and setting.files:
            copy = edited_preset(setting.files[0], lambda entry: self._entry(entry, line))
            return Setting(setting.name, (str(copy),))
        is_file = takes_a_file(setting.name) and setting.values and re.search(r"/|\.[A-Za-z]", setting.values[0])
        is_whole = setting.files and all(_is_here(str(path)) for path in setting.files)
        if not _FETCHES.fullmatch(setting.name) and (not is_file or is_whole or setting.values[0].startswith("{")):
            return setting
        shown = PurePosixPath(name := setting.values[0]).name
        if (chosen := self._chosen(name)) and Path(chosen).exists():
            return Setting(setting.name, (chosen, *setting.values[1:]))
        (self._stood_in if chosen else self._absent).append(f"{shown}, which you have left out" if chosen else shown)
        return None

    def _entry(self, entry: Setting, line: LaunchLine) -> Setting | None:
        """One of a router's preset."""
        if line.places and takes_a_file(entry.name):
            entry = Setting(entry.name, (line.places.mapped(entry.values[0]),))
        value = entry.values[0]
        if entry.name in ("-hf", "--hf-repo", "LLAMA_ARG_HF_REPO"):
            return Setting("--model", (self._model_for(f"hf:{value}", False, ""),))
        if entry.name in ("-m", "--model", "LLAMA_ARG_MODEL"):
            return Setting(entry.name, (self._model_for(str(self._checkout.real(Path(value))), False, ""),))
        return self._setting(entry.at(self._checkout.real), line)
