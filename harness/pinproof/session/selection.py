"""Which checks a run is made of."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import pytest

from pinproof.devices import DEVICES
from pinproof.errors import BadInput
from pinproof.files import suggestion
from pinproof.known import id_matches
from pinproof.resources import CUSTOM, PROMISES
from pinproof.session import needs
from pinproof.session.cases import NO_TARGET, Check
from pinproof.spec import Spec
from pinproof.spec.model import YOUR_CHECKS, YOUR_LINE, YOUR_MODEL, YOUR_TRACES
from pinproof.targets.resources import Resources
from pinproof.traces.replay import has_sampled

Checks = Mapping[pytest.Item, Check]


def applies(item: pytest.Item, check: Check, spec: Spec) -> bool:
    """Whether the check is part of such a run at all."""
    has, config = item.get_closest_marker, item.config
    # Benchmarks need a quiet machine, so they run only when asked for by name.
    bench = "bench" in spec.only or any("bench" in Path(arg).parts[-2:] for arg in config.args)
    options = (marker.args[0] for marker in item.iter_markers("option"))
    refusals = [
        check.target == NO_TARGET,
        check.promise == "bench" and not bench,
        has("sampled") and check.trace and not has_sampled(check.trace),
        has("thorough") and not spec.thorough,
        has("slow") and not spec.thorough and config.option.markexpr != "slow",
        any(has(name) and name not in spec.device.names for name in DEVICES),
        has("gpu") and not spec.device.is_gpu,
        any(
            not (spec.pins.get(name) or getattr(spec, {"server_args": "line"}.get(name, name), None))
            for name in options
        ),
    ]
    return not any(refusals)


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
    """A launch line that was given must start, and a model's noise must be sound, whatever else was selected."""
    if spec.check_ids is not None:
        return []
    line = YOUR_LINE in spec.asked or any(YOUR_LINE in check.parts for check in chosen)
    measured = any(check.on_own_model and not {YOUR_LINE, YOUR_TRACES}.intersection(check.parts) for check in chosen)
    marked = ((item, check) for item, check in applicable.items() if item.get_closest_marker("companion"))
    return [item for item, check in marked if (line if YOUR_LINE in check.parts else measured)]


def require_listed_ids(applicable: Checks, spec: Spec) -> None:
    ids = {check.id for check in applicable.values()}
    if unknown := [each for each in spec.check_ids or () if each not in ids]:
        more = f" (and {len(unknown) - 1} more)" if unknown[1:] else ""
        hint = suggestion(unknown[0], sorted(ids))
        raise BadInput(
            f"--checks-from: this run has no check {unknown[0]}{more}" + (f"; {hint}" if len(hint) < 300 else "")
        )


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
    ids = [check.id for check in checks.values()]
    # What this run has no case of may still be a case of another run.
    elsewhere = {
        check.id.partition("[")[0]
        for check in checks.values()
        if check.target == NO_TARGET or (YOUR_TRACES in check.parts and not check.trace)
    }
    return [
        f"{entry.where}: {pattern} matches no check"
        for entry in spec.known
        for pattern in (entry.checks if entry.own and not entry.max_ratio else ())
        if not any(id_matches(pattern, each) for each in ids)
        and not any(id_matches(pattern.partition("[")[0], each) for each in elsewhere)
    ]
