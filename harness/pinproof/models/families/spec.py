"""A spec: the frozen metadata and tensor shapes of one tiny model, in fixtures/architectures/specs."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from pinproof.errors import BadInput
from pinproof.models.header import Shape
from pinproof.models.seeded import layer_of, role_of
from pinproof.system import resources
from pinproof.system.cache import digest
from pinproof.system.files import suggestion, write_text
from pinproof.system.toml import Table, TomlFile

FORMAT = 1
FOLDER = resources.FAMILIES


@dataclass(frozen=True, eq=False)
class FamilySpec:
    name: str  # the architecture, and `+variant` where there are several
    serves: str
    metadata: dict[str, Any]  # `.key` stands for `ARCHITECTURE.key`
    shapes: dict[str, Shape]
    constants: dict[str, list[float]] = field(default_factory=dict)  # tensors that a converter computes
    note: str = ""
    converted: str = ""  # the class of transformers that it was converted from, and that gives its golden
    noise: int = 1  # how many times the usual rounding its graph has

    @property
    def architecture(self) -> str:
        return self.name.partition("+")[0]

    @property
    def checksum(self) -> str:
        parts = (self.metadata, self.shapes, self.constants)
        return digest(self.architecture, self.serves, *(sorted(part.items()) for part in parts))[:12]

    @property
    def routes(self) -> bool:
        return bool(self.metadata.get(".expert_count"))

    @property
    def can_cut_back(self) -> bool:
        """Whether the engine keeps every position, so that it can drop the end of a sequence."""
        stateful = re.compile(r"\.(ssm|wkv|shortconv)\.|sliding_window|full_attention_interval")
        return not any(map(stateful.search, self.metadata))

    def with_every_expert(self) -> "FamilySpec":
        """For comparisons whose rounding is coarse enough to tip a router."""
        if not self.routes:
            return self
        count = self.metadata[".expert_count"]
        # A group must leave some experts out, so there are none.
        ungrouped = {key: 1 for key in self.metadata if re.search("expert_group_(used_)?count|experts_per_group", key)}
        shapes = {name: (*shape[:2], count) if "_chexps" in name else shape for name, shape in self.shapes.items()}
        return replace(self, metadata=self.metadata | ungrouped | {".expert_used_count": count}, shapes=shapes)


@cache
def all_specs() -> tuple[FamilySpec, ...]:
    return tuple(map(read_spec, sorted((FOLDER / "specs").glob("*.toml"), key=lambda path: path.stem)))


def spec_named(name: str) -> FamilySpec:
    specs = {spec.name: spec for spec in all_specs()}
    if name not in specs:
        raise BadInput(f"no spec {name!r}; {suggestion(name, specs)}")
    return specs[name]


class _File(Table):
    serves: Literal["text", "embeddings"]
    note: str = ""
    converted: str = ""
    noise: PositiveInt = 1
    metadata: dict[str, Any] = Field(default_factory=dict)
    tensors: dict[str, Annotated[tuple[PositiveInt, ...], Field(min_length=1)]] = Field(default_factory=dict)
    constants: dict[str, list[Any]] = Field(default_factory=dict)


def read_spec(path: Path) -> FamilySpec:
    given, shapes = TomlFile(path, FORMAT).read(_File), dict[str, Shape]()
    for pattern, shape in given.tensors.items():
        before, layers, after = re.split(r"[{}]", pattern) if "{" in pattern else (pattern, "", "")
        shapes |= {before + layer + after: shape for layer in layers.split(",")}
    return FamilySpec(path.stem, shapes=shapes, **given.model_dump(exclude={"tensors"}))


def write_spec(spec: FamilySpec, folder: Path = FOLDER / "specs") -> Path:
    layers: dict[tuple[str, Shape], list[int | None]] = {}
    for name, shape in spec.shapes.items():
        layers.setdefault((role_of(name), shape), []).append(layer_of(name))
    tensors = {
        role.replace(".N.", f".{{{','.join(map(str, sorted(n for n in numbers if n is not None)))}}}."): shape
        for (role, shape), numbers in layers.items()
    }
    head = {"format": FORMAT, "note": spec.note, "converted": spec.converted, "serves": spec.serves}
    head["noise"] = spec.noise if spec.noise > 1 else 0
    lines = [f"{key} = {json.dumps(value)}" for key, value in head.items() if value]
    for title, table in {"metadata": spec.metadata, "tensors": tensors, "constants": spec.constants}.items():
        if table:
            lines += ["", f"[{title}]", *(f'"{key}" = {json.dumps(table[key])}' for key in sorted(table))]
    write_text(path := folder / f"{spec.name}.toml", "\n".join(lines) + "\n")
    return path
