"""Goldens from llama.cpp itself, for the families that have no recipe in transformers.toml."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from pinproof.checks.families.serving import Served, serve
from pinproof.errors import CannotVerify, Unsupported
from pinproof.models.families.golden import Answer, Golden, Prompts, write_golden
from pinproof.models.families.spec import FamilySpec
from pinproof.models.families.tiny import write_model
from pinproof.servers.targets.engine import Engine

_NUDGE = 3e-4
_SEEDS = 40


def record(spec: FamilySpec, engines: Sequence[Engine], stepwise: bool = False) -> Golden:
    """Store what these builds answer, provided that all of them that know the architecture agree.

    `stepwise` evaluates prompts a token at a time, for a family that builds get wrong in a batch.
    """
    served = {}
    for engine in engines:
        try:
            served[engine.build.identity] = engine, serve(engine, spec, batch=2 if stepwise else None)
        except Unsupported:
            continue
    if not served:
        raise CannotVerify(f"none of these builds knows {spec.name}")
    (first, (engine, reference)), *others = served.items()
    prompts = Prompts.from_seed(seed := _firm_seed(engine, reference) if spec.routes else 0)
    source = f"llama.cpp {', '.join(served)}" + ", a token at a time" * stepwise
    golden = Golden(source, seed, reference.cold(prompts.long), reference.cold(prompts.short))
    for name, (_, other) in others:
        pairs = ((prompts.long, golden.long), (prompts.short, golden.short))
        gap = max(other.distance(other.cold(prompt), answer) for prompt, answer in pairs)
        if gap > reference.tolerance / 2:
            raise CannotVerify(f"{first} and {name} differ by {gap:.3f} on {spec.name}; find out which is right")
    write_golden(spec, golden)
    return golden


def _firm_seed(engine: Engine, plain: Served) -> int:
    """Of prompts whose answers stay put when the routers are nudged either way, so that no choice is near a tie."""
    with tempfile.TemporaryDirectory(prefix="pinproof-") as folder:
        models = [write_model(plain.spec, Path(folder, f"{sign}.gguf"), nudge=sign * _NUDGE) for sign in (1, -1)]
        up, down = (serve(engine, plain.spec, model) for model in models)
        for seed in range(_SEEDS):
            pairs = zip(_answers(up, Prompts.from_seed(seed)), _answers(down, Prompts.from_seed(seed)), strict=True)
            if all(plain.distance(one, other) < plain.tolerance / 2 for one, other in pairs):
                return seed
    raise CannotVerify(f"{plain.spec.name}: a router is near a tie on each of {_SEEDS} prompts")


def _answers(served: Served, prompts: Prompts) -> list[Answer]:
    long = served.cold(prompts.long)
    continued = prompts.long + [next(iter(step)) for step in long] + prompts.tail
    return [long, *map(served.cold, (prompts.short, prompts.forked, continued))]
