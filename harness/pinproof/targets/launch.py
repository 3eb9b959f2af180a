"""How to start llama-server. Flags change between builds, so each option lists its spellings, newest first."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from pinproof.models.probes import Model

Flags = tuple[str, ...]
REFUSED_FLAG = re.compile(
    r"(invalid|unknown|handling) argument|invalid parameter|argument has been removed|\nusage: ", re.I
)
UNKNOWN_ARCHITECTURE = re.compile(r"unknown (model )?architecture", re.I)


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
    files: tuple[Path, ...] = ()  # that the flags name
    on_gpu: bool = True  # false keeps this server on the CPU in a CUDA run

    def spellings(self) -> list[Flags]:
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
