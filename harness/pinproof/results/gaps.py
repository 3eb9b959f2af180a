"""Where a run, or a pair of runs, verified less than was asked."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from pinproof.config.spec import YOUR_CHECKS, YOUR_MODEL, YOUR_TRACES
from pinproof.config.targets import KINDS
from pinproof.results.contrast import is_compared
from pinproof.results.records import LACKS, CheckResult, Report
from pinproof.system.text import headline

_SOMEWHAT_WIDER, _MOST_NAMED = 1.5, 5
_OF_ONE_FEATURE = ("router",)  # folders that a sound build may have nothing for


def is_of(check: CheckResult, folder: str) -> bool:
    """The user's traffic is part of their deployment, wherever its checks are kept."""
    return check.promise == folder or (folder == "deployment" and YOUR_TRACES in check.parts)


def judged_in(report: Report) -> list[CheckResult]:
    return [check for check in report.checks if check.seen in ("passed", "failed") and check.outcome != "error"]


def _lacked(report: Report) -> list[str]:
    """The folders that the user did not name, and whose feature the build has shown that it lacks."""
    return [
        folder
        for folder in _OF_ONE_FEATURE
        if folder not in report.asked.promises
        and {check.outcome for check in report.checks if check.promise == folder} == {"unsupported"}
    ]


def gaps_in(report: Report, is_old: bool = False) -> Iterator[str]:
    checks, asked = report.checks, report.asked
    judged = judged_in(report)
    yield from report.missing
    if report.spared and not is_old:
        yield f"{len(report.spared)} of the checks were not run, as the report is of the old side of a diff"
    if stray := {check.target for check in checks} - {target.name for target in report.targets}:
        yield f"the report does not say which build {min(stray)} was"
    if report.partial or (report.not_run and not report.missing):
        yield f"the run was interrupted, with {len(report.not_run)} checks still to run"
    if errors := sum("error" in (check.seen, check.outcome) for check in checks):
        yield f"{errors} {'check' if errors == 1 else 'checks'} could not be judged"
    if risky := [check.id for check in checks if check.evidence.get(LACKS) == "crashes"]:
        yield (
            f"{len(risky)} of the checks can crash an attached server, and were not run, such as {risky[0]}; "
            'pass --allow-crashes, or leave them out with -k "not disruptive"'
        )
    if not judged and not (report.shard and report.shard.count > 1 and report.shard.selected):
        yield "no check reached a verdict" if checks else "no check was selected"
    elif not (report.shard and report.shard.count > 1) and not report.partial:  # shards are held to this when merged
        # A trace need not hold something for each of the checks that replay it.
        for promise in dict.fromkeys(
            [*asked.promises, *(each.promise for each in checks if YOUR_TRACES not in each.parts)]
        ):
            if not any(is_of(check, promise) for check in judged) and promise not in _lacked(report):
                yield f"nothing of {promise} was verified; leave it out with --only if that is expected"
        for part in dict.fromkeys([*asked.parts, *(part for check in checks for part in check.parts)]):
            if not any(part in check.parts for check in judged):
                yield f"nothing of {part} was verified"
        for target in dict.fromkeys([*asked.targets, *(check.target for check in checks)]):
            guests = [
                kind.name for kind in KINDS.values() if kind.guest_of == target and kind.name not in asked.targets
            ]
            is_guest = target in KINDS and KINDS[target].guest_of and target not in asked.targets
            if not is_guest and not any(check.target in (target, *guests) for check in judged):
                yield f"nothing was verified on {target}"


def not_covered(report: Report) -> Iterator[str]:
    """What the user left out, and what this device or kind of pin can never show. `gaps_in` has all the rest."""
    yield from report.asked.left_out
    if report.partial or (report.shard and report.shard.count > 1):
        return
    yield from (f"{folder}, which this build does not have" for folder in _lacked(report))
    met = {*report.asked.parts, *(part for check in report.checks for part in check.parts)}
    if unmet := [name for name in report.asked.inputs if name not in met]:
        yield f"{', '.join(unmet)}, which no check of this run exercises"
    idle = [check for check in report.checks if check.seen == "unsupported" and check.evidence.get(LACKS) != "crashes"]
    if yours := [check.id for check in idle if YOUR_CHECKS in check.parts]:
        yield f"{len(yours)} of your checks, which were skipped or unsupported: {', '.join(yours[:_MOST_NAMED])}"
    if attached := [check for check in idle if report.target(check.target).runtime == "url"]:
        yield f"{len(attached)} of the checks, which a server that is attached by URL cannot run"


def not_compared(old: Report, new: Report) -> Iterator[str]:
    """The user's own checks that pass on NEW, and of which only a comparison with OLD would say more."""
    failed = {check.id for check in old.checks if check.seen in ("failed", "unsupported")}
    mine = (check for check in new.checks if check.is_yours and check.seen == "passed" and is_compared(check, new))
    if alone := [check.id for check in mine if check.id in failed]:
        yield f"the comparison with OLD in {len(alone)} of the checks, which do not pass there, such as {alone[0]}"


def families_not_verified(report: Report) -> Iterator[str]:
    """Of NEW alone: an old build that does not know a family is a reason to leave it."""
    whole = not (report.partial or (report.shard and report.shard.count > 1))
    for family in report.settings.families if whole else ():
        mine = [check for check in report.checks if check.family == family and check.promise == "architectures"]
        if mine and all(check.seen == "unsupported" for check in mine):
            yield f"you rely on {family}, of which nothing was verified: {headline(mine[0].said)}"


def differences_in_method(one: Report, other: Report) -> Iterator[str]:
    """What two runs must share for their results to be compared, or joined."""
    first, second = one.settings, other.settings
    for name in ("device", "profile", "seed", "client", "mutant"):
        if getattr(first, name) != getattr(second, name):
            yield f"another {name} ({getattr(first, name)} and {getattr(second, name)})"
    if changed := _changed_models(one, other):
        yield f"another model ({changed[0]} has two checksums)"
    elif _own_model(one) != _own_model(other):
        yield f"another model ({first.model or 'the probes'} and {second.model or 'the probes'})"
    elif first.model and (first.models or "own") != (second.models or "own"):
        yield f"another --models ({first.models or 'own'} and {second.models or 'own'})"
    served = {target.name: target.serves for target in one.targets if target.serves}
    for target in other.targets:
        if target.serves and served.get(target.name, target.serves) != target.serves:
            yield f"another model ({served[target.name]} and {target.serves})"
    for name, checksum in first.inputs.items():
        if second.inputs.get(name, checksum) != checksum:
            yield f"another version of {name}"


def _changed_models(one: Report, other: Report) -> list[str]:
    """A tiny model has variants under one name, and a run need not start them all."""
    sides = [defaultdict[str, set[str]](set) for _ in range(2)]
    for checksums, report in zip(sides, (one, other), strict=True):
        for model in report.models:
            checksums[model.name].add(model.sha256)
    return [name for name, mine in sides[1].items() if mine - sides[0][name] and sides[0][name] - mine]


def _own_model(report: Report) -> str | None:
    """By checksum where the report has one, as a path differs between machines."""
    named = report.settings.model
    if not named or named.startswith(("probe:", "hf:", "twin:")):
        return named
    return next((model.sha256 for model in report.models if model.name == PurePath(named).name), PurePath(named).name)


def gaps_between(old: Report, new: Report, other_model: bool = False) -> Iterator[str]:
    """`other_model` says that the move to another model is the change that is being judged."""
    for side, report in (("OLD", old), ("NEW", new)):
        yield from (f"{side} {report.title}: {gap}" for gap in gaps_in(report, report is old))
        if report.shard and report.shard.count > 1:
            yield f"{side} is only shard {report.shard.index}/{report.shard.count}; `pinproof merge` joins the shards"
    differences = (each for each in differences_in_method(old, new) if not (other_model and "model" in each[:16]))
    yield from (f"the two sides ran with {difference}" for difference in differences)
    on_old = {*old.spared, *(check.id for check in old.checks if not (other_model and YOUR_MODEL in check.parts))}
    if absent := on_old - {check.id for check in new.checks}:
        yield f"{len(absent)} of the checks ran on {old.title} only, such as {min(absent)}"
    spared = set(old.spared)
    if alone := [check.id for check in new.checks if check.id in spared and is_compared(check, new)]:
        yield f"{len(alone)} of the checks compare the two builds and did not run on OLD, such as {alone[0]}"
    strict = {} if other_model else old.used_tolerances
    for setup, nats in new.used_tolerances.items():
        if nats > _SOMEWHAT_WIDER * strict.get(setup, nats):
            yield f"NEW was judged with a tolerance of {nats:g} nats and OLD with {strict[setup]:g}; give NEW as a pin"
