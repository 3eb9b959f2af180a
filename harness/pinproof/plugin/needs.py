"""What a check can declare that it needs. Each is decided before anything is installed or started."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pinproof.checks.traces import appends, store
from pinproof.config.line import LaunchLine
from pinproof.config.spec import Spec
from pinproof.config.targets import IK
from pinproof.errors import BadInput, Unsupported
from pinproof.models.model import Model
from pinproof.results.records import LACKS
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.engine import Engine
from pinproof.system.files import suggestion

_routes_in = cache(store.routes_in)


@dataclass(frozen=True)
class Situation:
    spec: Spec
    target: Target
    own_model: Model | None  # if the check is on it
    trace: Path | None
    line: LaunchLine | None = None

    @property
    def can_cut_back(self) -> bool:
        if isinstance(self.target, Engine) and self.target.attached:
            return self.target.server().can_cut_back
        return not self.own_model or self.own_model.can_cut_back

    def records(self, *routes: str) -> bool:
        return bool(self.trace and _routes_in(self.trace).intersection(routes))


# By name: whether it is there, and what is said if it is not.
NEEDS: dict[str, tuple[Callable[[Situation], object], str]] = {
    "probe": (
        lambda now: now.spec.models != "own",
        "needs the chosen weights of a probe model, but --models own was given",
    ),
    "launch": (lambda now: not now.target.attached, "needs a server of its own, but this one is attached by URL"),
    "token-ids": (lambda now: now.target.name != IK.name, "needs token ids, which ik's llama-server does not give"),
    "crashes": (
        lambda now: now.spec.allow_crashes or not now.target.attached,
        "can crash the server, which is attached by URL; pass --allow-crashes to run it",
    ),
    "cut-back": (lambda now: now.can_cut_back, "this model's state cannot be cut back to any position"),
    "next-n": (
        lambda now: not now.own_model or now.own_model.has_next_n,
        "{model} has no NextN layer, so it cannot do MTP",
    ),
    "no-next-n": (lambda now: not (now.own_model and now.own_model.has_next_n), "{model} has a NextN layer"),
    "draft-model": (
        lambda now: not now.own_model or now.own_model.is_probe or now.spec.draft_model,
        "there is no draft model for your model; pass --draft-model",
    ),
    "line-generates": (
        lambda now: now.line and now.line.generates,
        "your launch line is a router's, or serves no text",
    ),
    "line-caches": (
        lambda now: now.line and not now.line.names("--no-cache-prompt"),
        "your launch line switches the cache off",
    ),
    "line-samples": (lambda now: now.line and now.line.sampler_defaults, "your launch line sets no sampler default"),
    "line-speculates": (lambda now: now.line and now.line.speculates, "your launch line does not speculate"),
    "recorded-replies": (
        lambda now: now.records(*set(store.ROUTES) - {store.SYSTEMONE}),
        "{trace} holds no exchange of llama-server",
    ),
    "recorded-prompts": (lambda now: now.records(*appends.ROUTES), "{trace} holds no append-only run"),
    "recorded-judgements": (lambda now: now.records(store.SYSTEMONE), "{trace} holds no /v1/systemone exchange"),
}


class Lacking(Unsupported):
    def __init__(self, message: str, need: str) -> None:
        super().__init__(message)
        self.evidence = {LACKS: need}


# These follow from how the run was asked for, and say nothing of the build.
OF_THE_RUN = ("probe", "launch", "token-ids")


def require(needs: tuple[str, ...], situation: Situation) -> None:
    for name in needs:
        if name not in NEEDS:
            raise BadInput(f"a check needs {name!r}, which is nothing that pinproof knows; {suggestion(name, NEEDS)}")
        is_there, otherwise = NEEDS[name]
        if not is_there(situation):
            model, trace = situation.own_model, situation.trace
            raise Lacking(otherwise.format(model=model and model.path.name, trace=trace and trace.name), name)
