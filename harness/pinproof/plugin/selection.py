"""Which checks a run is made of."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pytest
from _pytest.mark import KeywordMatcher

from pinproof.builds.devices import DEVICES
from pinproof.checks.traces.replay import has_sampled
from pinproof.config.spec import WORTH_A_RUN, YOUR_CHECKS, YOUR_LINE, YOUR_MODEL, YOUR_PROGRAM, YOUR_TRACES, Spec
from pinproof.errors import BadInput
from pinproof.plugin import needs
from pinproof.plugin.cases import NO_TARGET, Check
from pinproof.servers.targets.resources import Resources
from pinproof.system.files import suggestion
from pinproof.system.keywords import idle_word
from pinproof.system.resources import CUSTOM, PROMISES
from pinproof.system.wildcards import ByCheck

Checks = Mapping[pytest.Item, Check]


def applies(item: pytest.Item, check: Check, spec: Spec) -> bool:
    """Whether the check is part of such a run at all."""
    has, config = item.get_closest_marker, item.config
    # Benchmarks need a quiet machine, so they run only when asked for by name.
    bench = "bench" in spec.only or any("bench" in Path(arg).parts[-2:] for arg in config.args)
    if YOUR_CHECKS in check.parts:  # no marker hides a check that the user has given
        return check.target != NO_TARGET
    options = (marker.args[0] for marker in item.iter_markers("option"))
    refusals = [
        check.target == NO_TARGET,
        check.promise == "bench" and not bench,
        has("sampled") and check.trace and not has_sampled(check.trace),
        check.line and _is_not_for(check, spec),
        has("thorough") and not spec.thorough,
        has("slow") and not spec.thorough and config.option.markexpr != "slow",
        any(has(name) and name not in spec.device.names for name in DEVICES),
        has("gpu") and not spec.device.is_gpu,
        any(
            not (spec.pins.get(name) or getattr(spec, {"server_args": "lines"}.get(name, name), None))
            for name in options
        ),
    ]
    return not any(refusals)


def _is_not_for(check: Check, spec: Spec) -> bool:
    """A line that serves vectors has no promises to keep."""
    line = spec.line_named(check.line)
    return "line-generates" in check.needs and bool(line and not (line.generates or line.is_router))


def is_wanted(check: Check, spec: Spec) -> bool:
    if spec.check_ids is not None and check.id not in spec.check_ids:
        return False
    by_name = {YOUR_CHECKS, YOUR_TRACES}.intersection(spec.asked, check.parts)
    traffic = "deployment" in spec.only and YOUR_TRACES in check.parts
    return bool(not spec.only or check.promise in spec.only or by_name or traffic)


def folders_left_out(checks: list[Check], resources: Resources) -> dict[str, str]:
    """With why: those that were not asked for, and cannot run on an attached server, without probes or in good time."""
    spec, lacking = resources.spec, dict[str, list[str]]()
    if spec.keyword or spec.check_ids:
        return {}
    for check in checks:
        situation = needs.Situation(spec, resources.targets[check.target], None, None)
        of_the_run = (needs.NEEDS[name] for name in needs.OF_THE_RUN if name in check.needs)
        causes = [cause for is_there, cause in of_the_run if not is_there(situation)]
        # Each new shape of model takes a software device up to a minute of compiling.
        if spec.device.in_software and not set(check.parts) - {YOUR_MODEL}:
            causes.append(f"is slow on {spec.device}; name it with --only")
        lacking.setdefault(check.promise, []).append(causes[0] if causes else "")
    kept = (*PROMISES, CUSTOM, *spec.folders_asked)
    return {folder: causes[0] for folder, causes in lacking.items() if all(causes) and folder not in kept}


def companions(applicable: Checks, chosen: list[Check], spec: Spec) -> list[pytest.Item]:
    """Whatever else was selected, a launch line must start, a program must run and a model's noise must be sound."""
    if spec.check_ids is not None:
        return []
    measured = any(
        check.on_own_model and not {YOUR_LINE, YOUR_TRACES, YOUR_PROGRAM}.intersection(check.parts) for check in chosen
    )
    marked = ((item, check) for item, check in applicable.items() if item.get_closest_marker("companion"))
    return [item for item, check in marked if {YOUR_LINE, YOUR_PROGRAM}.intersection(check.parts) or measured]


def spared(checks: list[Check]) -> dict[str, None]:
    """The ids to leave for a later run. Each target keeps a check, which shows that its build can be had."""
    firsts = {check.target: check for check in reversed(checks)}.values()
    rest = [check.id for check in checks if not (check.parts or check.on_own_model or check in firsts)]
    return dict.fromkeys(rest if len(rest) > WORTH_A_RUN else ())


def require_listed_ids(applicable: Checks, spec: Spec) -> None:
    ids = {check.id for check in applicable.values()}
    if unknown := [each for each in spec.check_ids or () if each not in ids]:
        more = f" (and {len(unknown) - 1} more)" if unknown[1:] else ""
        hint = suggestion(unknown[0], sorted(ids))
        raise BadInput(
            f"--checks-from: this run has no check {unknown[0]}{more}" + (f"; {hint}" if len(hint) < 300 else "")
        )


def require_every_word(offered: Checks, chosen: list[Check], spec: Spec, expression: str) -> list[str]:
    """A selection or one alternative that matches nothing is a typing mistake. Gives what only other targets have."""
    asked = [f"--only {','.join(spec.only)}" * bool(spec.only), f"-k {spec.keyword!r}" * bool(spec.keyword)]
    if not chosen and any(asked):
        told = f"no check of this run fits {' with '.join(filter(None, asked))}; `check --list` shows them"
        raise BadInput("\n  not covered: ".join([told, *spec.gaps, *spec.left_out]))
    matchers = [(KeywordMatcher.from_item(item), check) for item, check in offered.items() if expression]
    if idle := idle_word(expression, [each for each, _ in matchers]):
        raise BadInput(f"-k: no check of this run has {idle!r} in its name; `check --list` shows them")
    idle = idle_word(expression, [each for each, check in matchers if check.target != NO_TARGET])
    return [f"{idle}, which is for a target that this run does not have"] if idle else []


def spell_ids_for_pytest(checks: Checks, config: pytest.Config) -> None:
    """-k cannot parse commas, spaces or parentheses in an id, so each whole id in it becomes a plain word."""
    for item, check in sorted(checks.items(), key=lambda pair: -len(pair[1].id)):
        item.extra_keyword_matches.add(check.id)
        word = f"id{hashlib.sha256(check.id.encode()).hexdigest()[:16]}"
        if check.id in config.option.keyword or word in config.option.keyword:
            item.extra_keyword_matches.add(word)
            config.option.keyword = config.option.keyword.replace(check.id, word)


def idle_entries(checks: Checks, spec: Spec) -> list[str]:
    """Warnings of patterns in the user's list that name no check."""
    entries = [entry for entry in spec.known if not entry.max_ratio]
    whole = ByCheck((pattern, pattern) for entry in entries for pattern in entry.checks)
    bare = ByCheck((pattern.partition("[")[0], pattern) for entry in entries for pattern in entry.checks)
    used = set[str]()
    for check in checks.values() if entries else ():
        # What this run has no case of may still be a case of another run.
        is_elsewhere = check.target == NO_TARGET or (YOUR_TRACES in check.parts and not check.trace)
        used.update(pattern for _, pattern in (bare if is_elsewhere else whole).about(check.id))
    return [f"{each.where}: {name} matches no check" for each in entries for name in each.checks if name not in used]
