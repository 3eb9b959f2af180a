"""A spec for an architecture that has none: start from a similar one, and mend what a build's loader complains of."""

from dataclasses import replace
from typing import Any

from pinproof.builds.pin import Build
from pinproof.errors import BadInput, CannotVerify
from pinproof.models import vocabulary
from pinproof.models.families.spec import FamilySpec, all_specs
from pinproof.models.families.tiny import header_of
from pinproof.models.header import Shape
from pinproof.models.loader import (
    Accepted,
    Answer,
    MissingKey,
    MissingTensor,
    Refusal,
    UnknownArchitecture,
    WrongShape,
    ask_loader,
)
from pinproof.models.seeded import layer_of, role_of

_MAX_LOADS = 600


def derive(name: str, like: FamilySpec, build: Build, settings: dict[str, Any]) -> FamilySpec:
    """`like`'s metadata with `settings` on top, and the tensors that the loader wants for that."""
    note = f"derived from {like.name} with the loader of {build.identity}"
    spec = FamilySpec(name, like.serves, like.metadata | settings, {}, note=note)
    layers = spec.metadata[".block_count"]
    spec = replace(spec, shapes={key: shape for key, shape in like.shapes.items() if (layer_of(key) or 0) < layers})
    for _ in range(_MAX_LOADS):
        match _ask(build, spec):
            case Accepted(unused):
                return _pruned(build, spec, unused)
            case WrongShape(tensor, expected):
                spec.shapes.update(_reshaped(spec, tensor, expected))
            case MissingTensor(tensor):
                spec.shapes[tensor] = _guess(spec, tensor)
            case MissingKey(key):
                key = key.removeprefix(spec.architecture)
                spec.metadata[key] = _usual_value(key)
            case UnknownArchitecture():
                raise BadInput(f"{build.pin} does not know the {spec.architecture} architecture")
            case Refusal(reason):
                raise CannotVerify(f"{build.pin} refuses {name}; try another --like, or --set a key: {reason}")
    raise CannotVerify(f"the loader of {build.pin} still refuses {name} after {_MAX_LOADS} loads")


def _ask(build: Build, spec: FamilySpec) -> Answer:
    return ask_loader(build, header_of(spec), vocabulary.SIZE)


def _reshaped(spec: FamilySpec, tensor: str, expected: Shape) -> dict[str, Shape]:
    """The same tensor of later layers most likely wants the same."""
    return {
        name: expected
        for name in spec.shapes
        if role_of(name) == role_of(tensor) and (layer_of(name) or 0) >= (layer_of(tensor) or 0)
    }


def _guess(spec: FamilySpec, tensor: str) -> Shape:
    return next((shape for name, shape in spec.shapes.items() if role_of(name) == role_of(tensor)), (1,))


def _usual_value(key: str) -> Any:
    for spec in all_specs():
        if key in spec.metadata and not isinstance(spec.metadata[key], list):
            return spec.metadata[key]
    raise BadInput(f"the loader wants the key {key}, which no spec has as a plain value; pass --set {key}=VALUE")


def _pruned(build: Build, spec: FamilySpec, unused: int) -> FamilySpec:
    """Drop the tensors that the loader does not ask for, a role at a time and then one by one."""
    roles = dict.fromkeys(map(role_of, spec.shapes))
    groups = [[name for name in spec.shapes if role_of(name) == role] for role in roles]
    for group in [*groups, *([name] for name in spec.shapes)]:
        if not unused:
            break
        if all(name in spec.shapes for name in group):
            smaller = replace(spec, shapes={name: shape for name, shape in spec.shapes.items() if name not in group})
            if _ask(build, smaller) == Accepted(unused - len(group)):
                spec, unused = smaller, unused - len(group)
    return spec
