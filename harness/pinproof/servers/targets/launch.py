"""How to start llama-server. Flags change between builds, so each option lists its spellings, newest first."""

import itertools
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.config.line import LaunchLine, settings_of, with_other_parts
from pinproof.config.preset import files_in_presets
from pinproof.models.model import Model

Flags = tuple[str, ...]
# The argument parser's own words, at the start of a line. "CUDA error: invalid argument" is not among them.
REFUSED_FLAG = re.compile(
    r"^(error:? )?((invalid|unknown) (argument|parameter)|while handling (argument|environment)).*|^usage: .*",
    re.I | re.M,
)
UNKNOWN_ARCHITECTURE = re.compile(r"unknown (model )?architecture", re.I)


def refusal_in(log: str) -> str:
    found = REFUSED_FLAG.search(log)
    return found.group().strip() if found else ""


@dataclass(frozen=True)
class Launch:
    model: Model
    context: int = 2048  # for each slot
    slots: int | None = 1  # None leaves it to the build
    batch: int | None = None
    flash_attention: bool | None = None
    kv_type: str | None = None
    speculation: str | None = None  # mtp, draft or ngram
    draft_length: int = 3
    draft_model: Model | None = None
    context_shift: bool = False
    flags: Flags = ()
    files: tuple[Path, ...] = ()  # to mount, beyond those that the flags name
    on_gpu: bool = True  # false keeps this server on the CPU in a GPU's run
    gpu_layers: int | None = None  # None offloads them all
    variables: tuple[tuple[str, str | None], ...] = ()  # of its environment; None takes one away
    line: LaunchLine | None = None  # a user's, in place of all the options above
    among: Path | None = field(default=None, compare=False)  # a folder of probes, whose servers may share a container

    def located(self) -> "Launch":
        """With absolute paths in its flags: a server does not start in the caller's folder."""
        settings = [each.located(None) for each in settings_of(self.flags)]
        return replace(self, flags=tuple(word for each in settings for word in (each.name, *each.values)))

    @property
    def mounts(self) -> list[Path]:
        named = self.line.files if self.line else [path for each in settings_of(self.flags) for path in each.files]
        named = [*named, *(files_in_presets(self.line) if self.line else ())]
        files = [self.model.path, *self.files, *named, *([self.draft_model.path] if self.draft_model else [])]
        return [part for path in files for part in with_other_parts(path)]

    @property
    def cache_types(self) -> list[str]:
        line = self.line or LaunchLine(tuple(settings_of(self.flags)))
        return [*line.cache_types, *filter(None, [self.kv_type])]

    def for_measuring(self) -> "Launch":
        """Without what leaves the noise alone, and without speculation, whose tokens come with no logprobs."""
        if self.line:
            return replace(self, line=self.line.without_speculation())
        return Launch(self.model, flash_attention=self.flash_attention, kv_type=self.kv_type)

    def setup(self, own: Model | None) -> str:
        """Names what the noise depends on, the same on every build. Empty for the user's model with no options."""
        model = [] if self.model == own else [self.model.name]
        if self.line:
            return " ".join(["your launch line", *filter(None, [self.line.name]), *model, *self.cache_types])
        flash = [] if self.flash_attention is None else [f"-fa {'on' if self.flash_attention else 'off'}"]
        return " ".join([*model, *flash, *filter(None, [self.kv_type])])

    def spellings(self) -> list[Flags]:
        if self.line:
            return [(*(() if self.line.is_router else ("-m", str(self.model.path))), *self.line.flags)]
        fixed = ["-m", str(self.model.path), "-c", str(self.context * (self.slots or 1))]
        if self.slots:
            fixed += ["-np", str(self.slots)]
        if self.batch:
            fixed += ["-b", str(self.batch), "-ub", str(self.batch // 2)]
        if self.kv_type:
            fixed += ["-ctk", self.kv_type, "-ctv", self.kv_type]
        shift: list[Flags] = [("--context-shift",), ("--context-shift", "on"), ()] if self.context_shift else [()]
        choices = itertools.product(self._flash_attention(), self._speculation(), shift)
        return [(*fixed, *itertools.chain(*choice), *self.flags) for choice in choices]

    def _flash_attention(self) -> list[Flags]:
        if self.flash_attention is None:
            return [()]
        return [("-fa", "on"), ("-fa",)] if self.flash_attention else [("-fa", "off"), ("-no-fa",), ()]

    def _speculation(self) -> list[Flags]:
        n = str(self.draft_length)
        lines = {
            None: [""],
            "mtp": [
                f"--spec-type draft-mtp --spec-draft-n-max {n} --spec-draft-p-min 0",
                f"--spec-type mtp:n_max={n},p_min=0",
                f"-mtp --draft-max {n} --draft-p-min 0",
            ],
            "draft": [
                f"--spec-type draft-simple --spec-draft-n-max {n} --spec-draft-p-min 0",
                f"--spec-draft-n-max {n} --spec-draft-p-min 0",
                f"--spec-type draft:n_max={n},p_min=0",
                f"--draft-max {n} --draft-min 0 --draft-p-min 0",
            ],
            "ngram": [
                f"--spec-type ngram-simple --spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m {max(int(n), 2)}",
                f"--spec-type ngram-simple:ngram_size_n=2,ngram_size_m={max(int(n), 2)}",
                f"--spec-type ngram-simple --spec-ngram-size-n 2 --spec-ngram-size-m {max(int(n), 2)}",
            ],
        }[self.speculation]
        draft = ("-md", str(self.draft_model.path)) if self.draft_model else ()
        return [(*draft, *line.split()) for line in lines]
