"""The cases of a check, one for each target and model, and what is known of each before it runs."""

import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pinproof.checks.traces.store import trace_files, trace_name
from pinproof.config import spec as parts
from pinproof.config.spec import Spec
from pinproof.config.targets import JEV
from pinproof.results.records import CheckResult, Outcome
from pinproof.results.relevance import STATE
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.host import OWN
from pinproof.servers.targets.resources import Resources
from pinproof.servers.targets.subjects import Ik, Jev
from pinproof.system import resources as files

TARGET_FIXTURE = "pinproof_target"
NO_TARGET = "none"
MARKERS = [
    "models(*names, thorough=()): run the check on these probe models, and on --model",
    "needs(*names): what the check cannot do without; it is unsupported, with nothing started, if one is lacking",
    "family(name): the model architecture that the check is about",
    "concerns(*traits): only a stack with all of these can meet what it finds, such as speculation or images",
    "sampled: only for a trace that holds a sampled request",
    "own_template(*parts): the check is about a template of the user, and about those parts of it",
    "of_yours: the case is made from a file of the user",
    "round_trip: a template that --template names must get a verdict in some case of this check",
    "thorough: only in --profile thorough",
    "slow: only in --profile thorough, or with -m slow",
    "disruptive: can crash a server, so it does not run on an attached URL without --allow-crashes",
    "gpu: only on a device back end",
    "cuda: only with --device cuda",
    "vulkan: only with --device vulkan or lavapipe",
    "lavapipe: only with --device lavapipe",
    "option(name): only when that option is given",
    "promise(name): the promise that the check belongs to, where its folder does not say",
    "exercises(*inputs): what of the user's it verifies, beyond what its fixtures say",
    "companion: the results of other checks rest on it, so it runs whenever they do",
]
_NOT_BY_DEFAULT = ("thorough", "slow", "of_yours")
# The first of these fixtures that a check asks for decides its targets.
_TARGETS: dict[str, tuple[type[Target], ...]] = {
    "judge": (Jev, Engine),
    "ik": (Ik,),
    "jev": (Jev,),
    "engine": (Engine,),
}
_PARTS = {
    "deployment": parts.YOUR_LINE,
    "program": parts.YOUR_PROGRAM,
    "trace_file": parts.YOUR_TRACES,
    "reference": parts.YOUR_REFERENCE,
    "llmos": parts.YOUR_CLIENT,
    "client_grammar": parts.YOUR_CLIENT,
}
# The attention probe stands for any model, so what is found on it belongs to no family.
_FAMILIES = {"hybrid": "qwen35", "sliding": "gemma3", "attention_mtp": "glm4moe", "convolution": "lfm2"}
_WITH_STATE = ("hybrid", "sliding", "convolution")


class Case(NamedTuple):
    target: str
    on_own_model: bool = False
    line: str = ""  # the name of a deployed one


@dataclass(frozen=True)
class Check:
    id: str
    promise: str
    target: str
    statement: str  # the first paragraph of its docstring
    on_own_model: bool = False
    family: str = ""
    parts: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    trace: Path | None = None
    by_default: bool = True
    line: str = ""
    concerns: tuple[str, ...] = ()

    def result(self, outcome: Outcome) -> CheckResult:
        told = {name: getattr(self, name) for name in ("id", "promise", "target", "statement", "family")}
        told |= {name: getattr(self, name) for name in ("line", "concerns") if getattr(self, name)}
        result = CheckResult(**told, parts=list(self.parts), outcome=outcome, raw=outcome)
        return result if self.by_default else result.but(by_default=False, on_own_model=self.on_own_model)


@cache
def _resolved(path: Path) -> Path:
    """Thousands of cases come from a few dozen files, whose paths pytest has made absolute."""
    return path.resolve()


def is_users(path: Path, spec: Spec) -> bool:
    """Whether --checks names this file."""
    return any(_resolved(path).is_relative_to(each.resolve()) for each in spec.checks)


@cache
def _is_shipped(path: Path) -> bool:
    return _resolved(path).is_relative_to(files.SUITES)


def _needs(node: pytest.Item, fixtures: list[str]) -> tuple[str, ...]:
    implied = ["probe"] if {"probe_server", "scripted_server"}.intersection(fixtures) else []
    declared = (name for marker in node.iter_markers("needs") for name in marker.args)
    # Last, since it is the one need that the user can always meet.
    return (*implied, *declared, *(["crashes"] if node.get_closest_marker("disruptive") else []))


def parametrize(metafunc: pytest.Metafunc, resources: Resources) -> None:
    spec, fixtures, node = resources.spec, metafunc.fixturenames, metafunc.definition
    kinds = next((kinds for fixture, kinds in _TARGETS.items() if fixture in fixtures), None)
    targets = [each for each in resources.targets.values() if not kinds or isinstance(each, kinds)]
    if not kinds or {"deployment", "program"}.intersection(fixtures):
        targets = targets[:1]
    marker, cases = node.get_closest_marker("models"), dict[str, tuple[Any, ...]]()
    # These take the user's model in place of the probe: their ids do not say which.
    follows_the_user = not _is_shipped(node.path) or bool(
        {"deployment", "trace_file", "program"}.intersection(fixtures)
    )
    for target in targets:
        name, own = target.name, spec.models != "probes" and not target.attached
        alone = target.attached or (own and spec.models == OWN)
        also_own = own and "probe" not in _needs(node, fixtures)
        if marker:
            probes = () if alone else (*marker.args, *(marker.kwargs.get("thorough", ()) if spec.thorough else ()))
            # A back end can get one recurrent family wrong, and the promises must then still meet a sound one.
            if spec.device.is_gpu and {"attention", "hybrid"} <= set(probes):
                probes += ("convolution",)
            cases |= {f"{name}-{probe}": (Case(name), probe) for probe in probes}
            cases |= {f"{name}-{OWN}": (Case(name, own), OWN)} if alone or also_own else {}
        elif "deployment" in fixtures and spec.deployed:
            cases |= {"-".join(filter(None, [name, each.name])): (Case(name, own, each.name),) for each in spec.lines}
        elif alone or follows_the_user:
            cases[name] = (Case(name, own or (bool(spec.model) and _is_shipped(node.path) and not alone)),)
        else:
            cases |= {name: (Case(name),)} | ({f"{name}-{OWN}": (Case(name, True),)} if also_own else {})
    names = [TARGET_FIXTURE, *(["model"] if marker else [])]
    cases = cases or {NO_TARGET: (Case(NO_TARGET), OWN)[: len(names)]}
    metafunc.parametrize(names, list(cases.values()), indirect=[TARGET_FIXTURE], ids=list(cases))
    if "trace_file" in fixtures and spec.traces:
        paths = trace_files(spec.traces)
        metafunc.parametrize("trace_file", paths, ids=[trace_name(path, spec.traces) for path in paths])


def describe(item: pytest.Item, spec: Spec) -> Check | None:
    """None for a test that is not a check."""
    params = getattr(getattr(item, "callspec", None), "params", {})
    if not isinstance(case := params.get(TARGET_FIXTURE), Case):
        return None
    path, fixtures, trace = _resolved(item.path), getattr(item, "fixturenames", []), params.get("trace_file")
    if _is_shipped(path):
        file = path.relative_to(files.SUITES)
    else:
        file = Path(_users_file(path, spec) if is_users(path, spec) else item.nodeid.partition("::")[0])
    promise, family = (item.get_closest_marker(name) for name in ("promise", "family"))
    probes = [str(params.get(name, "")).partition("-")[0] for name in ("model", "probe")]
    about = [
        part for fixture, part in _PARTS.items() if fixture in fixtures and (part != parts.YOUR_CLIENT or spec.client)
    ]
    about += [f"the trace {trace_name(trace, spec.traces)}"] if trace and spec.traces else []
    about += [parts.YOUR_PROXY] if spec.proxy and case.target == JEV.name else []
    about += [parts.YOUR_CHECKS] if is_users(path, spec) else []
    about += [parts.YOUR_TEMPLATES, *marker.args] if (marker := item.get_closest_marker("own_template")) else []
    about += [parts.YOUR_MODEL] if case.on_own_model and not item.get_closest_marker("companion") else []
    needs = _needs(item, fixtures)
    about += [parts.YOUR_DRAFT_MODEL] if case.on_own_model and spec.draft_model and "draft-model" in needs else []
    if (line := spec.line_named(case.line)) and (line.generates or "line-generates" not in needs):
        about += [name for marker in item.iter_markers("exercises") for name in marker.args]
    models = item.get_closest_marker("models")
    is_rare = models and params["model"] not in models.args
    return Check(
        id=f"{file.as_posix()}::{item.nodeid.partition('::')[2]}",
        promise=promise.args[0] if promise else path.parent.name if path.parent.name in files.FOLDERS else files.CUSTOM,
        target=case.target,
        statement=" ".join(re.split(r"\n\s*\n", getattr(item, "function", None).__doc__ or "")[0].split()),
        on_own_model=case.on_own_model,
        family=family.args[0] if family else next((_FAMILIES[each] for each in probes if each in _FAMILIES), ""),
        parts=tuple(dict.fromkeys(about)),
        needs=needs,
        trace=trace,
        line=case.line,
        concerns=_concerns(item, probes),
        by_default=not (about or case.on_own_model or is_rare or any(map(item.get_closest_marker, _NOT_BY_DEFAULT))),
    )


def _concerns(item: pytest.Item, probes: list[str]) -> tuple[str, ...]:
    declared = [name for marker in item.iter_markers("concerns") for name in marker.args]
    return tuple(dict.fromkeys([*declared, *([STATE] if set(_WITH_STATE).intersection(probes) else [])]))


def _users_file(path: Path, spec: Spec) -> str:
    """From the project's folder, or else from where --checks points: an id holds no path of the machine."""
    if path.is_relative_to(spec.folder.resolve()):
        return os.path.relpath(path, spec.folder.resolve())
    return next(
        os.path.relpath(path, each.resolve().parent) for each in spec.checks if path.is_relative_to(each.resolve())
    )
