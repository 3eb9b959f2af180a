"""Which checks a run is made of."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from pinproof import resources
from pinproof.errors import BadInput
from pinproof.files import read_text, user_path
from pinproof.report.results import FOLDERS
from pinproof.session.stage import Stage
from pinproof.targets.engine import Engine
from pinproof.targets.subjects import Ik, Jev

TARGET_FIXTURE = "pinproof_target"
NO_TARGET = "none"
MARKERS = [
    "models(*names, thorough=()): run the check on these probe models, or on --model in their place",
    "needs(*names): what the check cannot do without; it is unsupported, with nothing started, if one is lacking",
    "family(name): the model architecture that the check is about",
    "thorough: only in --profile thorough",
    "slow: only in --profile thorough, or with -m slow",
    "disruptive: can crash a server, so it does not run on an attached URL without --allow-crashes",
    "cuda: only with --device cuda",
    "option(name): only when that option is given",
    "promise(name): the promise that the check belongs to, where its folder does not say",
]


@dataclass(frozen=True)
class Check:
    id: str
    promise: str
    target: str
    statement: str  # the first paragraph of its docstring


def parametrize(metafunc: pytest.Metafunc, stage: Stage) -> None:
    """The fixture that a check asks for decides which targets it runs on."""
    kinds = {"judge": (Jev, Engine), "ik": (Ik,), "jev": (Jev,), "engine": (Engine,)}
    wanted = next(kind for fixture, kind in kinds.items() if fixture in metafunc.fixturenames)
    names = [name for name, target in stage.targets.items() if isinstance(target, wanted)] or [NO_TARGET]
    marker = metafunc.definition.get_closest_marker("models")
    if not marker:
        metafunc.parametrize(TARGET_FIXTURE, names, indirect=True)
    else:
        probes = [*marker.args, *(marker.kwargs.get("thorough", ()) if stage.plan.values.profile == "thorough" else ())]
        own = {name for name, target in stage.targets.items() if stage.context.own_model or target.attached}
        cases = [(name, model) for name in names for model in (["own"] if name in own else probes)]
        metafunc.parametrize((TARGET_FIXTURE, "model"), cases, indirect=[TARGET_FIXTURE])
    if "trace_file" in metafunc.fixturenames and stage.trace_files:
        metafunc.parametrize("trace_file", stage.trace_files, ids=[path.stem for path in stage.trace_files])


def describe(item: pytest.Item) -> Check | None:
    """None for a test that is not a check."""
    target = getattr(getattr(item, "callspec", None), "params", {}).get(TARGET_FIXTURE)
    if target is None:
        return None
    path = item.path.resolve()
    ours = path.is_relative_to(resources.SUITES)
    file = path.relative_to(resources.SUITES) if ours else Path(item.nodeid.partition("::")[0])
    marker = item.get_closest_marker("promise")
    promise = marker.args[0] if marker else path.parent.name if path.parent.name in FOLDERS else "custom"
    statement = re.split(r"\n\s*\n", getattr(item, "function", None).__doc__ or "")[0]
    return Check(f"{file.as_posix()}::{item.nodeid.partition('::')[2]}", promise, target, " ".join(statement.split()))


class Filter:
    def __init__(self, stage: Stage, config: pytest.Config) -> None:
        self._plan, self._config = stage.plan, config
        source = stage.plan.values.checks_from
        self._listed = set(filter(None, map(str.strip, read_text(user_path(source)).split("\n")))) if source else None
        if self._listed == set():
            raise BadInput(f"{source} lists no check")
        # Benchmarks need a quiet machine, so they run only when asked for by name.
        self._bench = "bench" in stage.plan.only or any("bench" in Path(arg).parts[-2:] for arg in config.args)

    def wants(self, item: pytest.Item, check: Check) -> bool:
        values, has = self._plan.values, item.get_closest_marker
        thorough = values.profile == "thorough"
        refusals = [
            check.target == NO_TARGET,
            self._plan.only and check.promise not in self._plan.only,
            self._listed is not None and check.id not in self._listed,
            check.promise == "bench" and not self._bench,
            has("thorough") and not thorough,
            has("slow") and not thorough and self._config.option.markexpr != "slow",
            has("cuda") and values.device != "cuda",
            any(not getattr(values, marker.args[0]) for marker in item.iter_markers("option")),
        ]
        return not any(refusals)
