"""What a tiny model is asked, and the stored answers in fixtures/architectures/goldens."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pinproof.errors import BadInput
from pinproof.models import vocabulary
from pinproof.models.families.spec import FOLDER, FamilySpec
from pinproof.oracles.prediction import common_prefix
from pinproof.system.files import check_format, parse_json, read_text, write_text

FORMAT = 1
STEPS = 3  # the first comes from a batch, the others from single tokens
KEPT = 5  # logprobs of each step
DIMENSIONS = 24  # of an embedding

# For text: at each greedy step, the logprobs of the likeliest tokens. For an embedding: one step, by dimension.
Answer = list[dict[int, float]]


@dataclass(frozen=True)
class Prompts:
    """`long` passes every window, and the 64 tokens from which engines take checkpoints and other kernels."""

    long: list[int]
    short: list[int]
    tail: list[int]

    @classmethod
    def from_seed(cls, seed: int) -> "Prompts":
        tokens = np.random.RandomState(seed).choice(vocabulary.ALPHABET, 100).tolist()
        return cls([vocabulary.BOS, *tokens[:71]], [vocabulary.BOS, *tokens[71:93]], tokens[93:98])

    @property
    def forked(self) -> list[int]:
        """`long` with another end."""
        return self.long[:-2] + self.tail

    @property
    def fork(self) -> int:
        return common_prefix(self.long, self.forked)


@dataclass(frozen=True)
class Golden:
    source: str
    seed: int  # of prompts at which no router is near a tie
    long: Answer
    short: Answer

    @property
    def prompts(self) -> Prompts:
        return Prompts.from_seed(self.seed)


def golden_path(spec: FamilySpec) -> Path:
    return FOLDER / "goldens" / f"{spec.name}.json"


def read_golden(spec: FamilySpec) -> Golden:
    path, remedy = golden_path(spec), f"run `python -m pinproof.architectures record {spec.name}`"
    if not path.is_file():
        raise BadInput(f"the spec {spec.name} has no golden; {remedy}")
    data = parse_json(read_text(path), path)
    try:
        check_format(data["format"], FORMAT, path)
        if data["spec"] != spec.checksum:
            raise BadInput(f"the spec {spec.name} has changed since its golden was made; {remedy}")
        long, short = ([{int(key): step[key] for key in step} for step in data[name]] for name in ("long", "short"))
        return Golden(data["source"], data["seed"], long, short)
    except (LookupError, TypeError, ValueError) as error:
        raise BadInput(f"{path} is not a golden ({error!r}); {remedy}") from None


def write_golden(spec: FamilySpec, golden: Golden) -> None:
    def rows(answer: Answer) -> str:
        kept = [list(step.items())[: KEPT if spec.serves == "text" else DIMENSIONS] for step in answer]
        return ",\n".join("  " + json.dumps({key: round(value, 4) for key, value in step}) for step in kept)

    head = json.dumps({"format": FORMAT, "spec": spec.checksum, "source": golden.source, "seed": golden.seed})[:-1]
    write_text(golden_path(spec), f'{head},\n "long": [\n{rows(golden.long)}],\n "short": [\n{rows(golden.short)}]}}\n')
