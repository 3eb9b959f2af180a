"""A check that is made of cases, on two builds. One run of it may hold a known defect, a new fault and a change."""

import itertools
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from pinproof.config.spec import YOUR_LINE
from pinproof.errors import Kind
from pinproof.oracles.cases import AS_ON_OLD, CASES, GENERATED, Breach, Case, Difference, cases_in, difference
from pinproof.results.records import CheckResult, Report, Reproduction

SMALLEST, CAUSE = "smallest", "cause"  # in a check's evidence
_USUAL = {"profile": "quick", "device": "cpu"}


@dataclass(frozen=True)
class Contrast:
    """The two results as the table of verdicts is to read them."""

    was: CheckResult
    now: CheckResult
    change: CheckResult | None = None  # NEW's, saying how it differs


def breaches_of(check: CheckResult) -> list[CheckResult]:
    """A result for each fault that it met."""
    found = [breach for case in cases_in(check.evidence).values() for breach in case.breaches]
    return [_failing(check, each) for each in found] or [check] * (check.seen == "failed")


def differences(was: CheckResult, now: CheckResult, same_kernels: bool) -> list[tuple[Case, Difference]]:
    """Those that show between every run of OLD and every run of NEW, and not between two runs of OLD."""
    before, after = ([cases_in(each.evidence) for each in side.attempts] for side in (was, now))
    found = []
    for key, case in after[0].items():
        pairs = ((old.get(key), new.get(key)) for old in before for new in after)
        seen = [one and other and difference(one, other, same_kernels) for one, other in pairs]
        if (first := seen[0]) and all(seen) and (first.is_loss or first.aspect not in _unsteady(key, before)):
            found.append((case, first))
    gone = (case for key, case in before[0].items() if not (case.refusal or any(key in each for each in after)))
    is_cut_short = any(each.failure.is_fatal for case in after[0].values() for each in case.breaches)
    return found + [(case, Difference("absent", "the build no longer has it")) for case in gone if not is_cut_short]


def _unsteady(key: str, runs: list[dict[str, Case]]) -> set[str]:
    """The aspects in which one build's answers to a case vary from run to run."""
    pairs = itertools.permutations((run[key] for run in runs if key in run), 2)
    return {each.aspect for pair in pairs if (each := difference(*pair)) and not each.is_loss}


def has_same_kernels(old: Report, new: Report, target: str) -> bool:
    features = old.target(target).cpu_features, new.target(target).cpu_features
    return not all(features) or features[0] == features[1]


def contrast(
    was: CheckResult,
    now: CheckResult,
    old: Report,
    new: Report,
    is_excused: Callable[[CheckResult, bool], bool],
    is_old_defect: Callable[[CheckResult], bool],
) -> Contrast:
    """`is_excused` is given a fault, and whether OLD served its case. One run of OLD can miss a race that it has."""
    if not all(each.evidence.get(CASES) and each.seen in ("passed", "failed") for each in (was, now)):
        return Contrast(was, now)
    now = now.but(replay=_replay(now, old, new))
    losses, changes = list[Breach](), list[Breach]()
    for case, found in differences(was, now, has_same_kernels(old, new, now.target)):
        # A client that sends the field, or is served by this line, gets the other answer.
        is_felt = found.aspect in ("answer", "refused") and (
            YOUR_LINE in now.parts or set(case.fields) & set(new.settings.traffic_fields)
        )
        (losses if found.is_loss or is_felt else changes).append(_as_breach(now, case, found))
    change = _failing(now, changes[0]).but(outcome=now.outcome, raw=now.raw, known=None) if changes else None
    if change and changes[1:]:
        more = f"{change.summary}\n{len(changes) - 1} more of its {len(now.evidence[CASES])} cases differ too"
        change = change.but(summary=more, message=more)
    if not now.evidence.get(GENERATED):
        return Contrast(was, now, change if was.seen == now.seen == "passed" else None)

    on_old = [cases_in(each.evidence) for each in was.attempts]
    had = [(key, breach) for cases in on_old for key, case in cases.items() for breach in case.breaches]
    served = {key for cases in on_old for key, case in cases.items() if not case.refusal}

    def fresh(attempt: CheckResult, on_sound_cases: bool) -> list[Breach]:
        cases = (case for key, case in cases_in(attempt.evidence).items() if (key in served) == on_sound_cases)
        return [
            each
            for case in cases
            for each in case.breaches
            if not any(key == case.key and each.is_no_worse_than(before) for key, before in had)
            and not (case.racy and is_old_defect(_failing(was, each)))
        ]

    def view(faults: list[list[Breach]], was_served: bool) -> CheckResult:
        pairs = zip(now.attempts, faults, strict=True)
        first, *rest = (_with_faults(*pair, lambda each: is_excused(each, was_served)) for pair in pairs)
        return first.but(reruns=rest)

    lost, unserved = ([fresh(each, flag) + losses * flag for each in now.attempts] for flag in (True, False))
    is_accepted = all(is_excused(_failing(now, fault), True) for faults in lost for fault in faults)
    is_known = all(is_excused(_failing(now, fault), False) for faults in unserved for fault in faults)
    if any(lost) and (is_known or not is_accepted):
        return Contrast(_as(was, "passed"), view(lost, True), change)
    if any(unserved):
        return Contrast(_as(was, "unsupported"), view(unserved, False), change)
    if now.failures and all(each.evidence.get(CASES) for each in now.failures):
        return Contrast(now, now, change)
    return Contrast(was, now, change)


def _replay(now: CheckResult, old: Report, new: Report) -> str:
    """No run of one build shows how it differs from another."""
    options = [f"--seed={new.settings.seed}"] * bool(new.settings.seed)
    options += [
        f"--{name}={value}" for name, usual in _USUAL.items() if (value := getattr(new.settings, name)) != usual
    ]
    pins = (side.target(now.target).pin for side in (old, new))
    return shlex.join(["pinproof", "diff", *pins, *options, "-k", now.id])


def unlisted(check: CheckResult) -> list[CheckResult]:
    """A result for each of its faults that would fail a `check`."""
    found = (each for case in cases_in(check.evidence).values() for each in case.breaches if not each.known)
    return [_without_cases(_failing(check, each)) for each in found]


def _as_breach(now: CheckResult, case: Case, found: Difference) -> Breach:
    smallest = now.evidence.get(SMALLEST, {})
    says, cause = (
        (smallest["says"], smallest[CAUSE]) if smallest.get("key") == case.key else (f"{found.says}\n{case.sent}", "")
    )
    kind = Kind.REFUSED if found.aspect == "refused" else Kind.WRONG
    cause = cause or (case.refusal if found.aspect == "refused" else now.id.partition("[")[0])
    code = (
        f"{AS_ON_OLD}: {found.aspect} of {case.key}; {case.sent.splitlines()[-1].removeprefix(f'{case.key}: ')[:100]}"
    )
    return Breach(code=code, says=says, kind=kind, cause=f"{found.aspect}: {cause}")


def _as(check: CheckResult, outcome: str) -> CheckResult:
    def plain(each: CheckResult) -> CheckResult:
        return each.but(outcome=outcome, raw=outcome, known=None, reruns=[])

    return plain(check).but(reruns=list(map(plain, check.reruns)))


def _failing(check: CheckResult, breach: Breach) -> CheckResult:
    told = check.but(evidence=check.evidence | {CAUSE: breach.cause or breach.code}, reruns=[])
    if check.failure == breach.failure and check.seen == "failed":
        return told
    shown: dict[str, object] = {"reproduction": None, "artifacts": ""}
    if (smallest := check.evidence.get(SMALLEST, {})).get("says") == breach.says:
        shown = {
            "reproduction": Reproduction.model_validate(smallest["reproduction"]),
            "artifacts": smallest["artifacts"],
        }
    words = {"summary": breach.says, "message": breach.says}
    return told.but(outcome="failed", raw="failed", known=None, failure=breach.failure, **words, **shown)


def _with_faults(check: CheckResult, faults: list[Breach], is_accepted: Callable[[CheckResult], bool]) -> CheckResult:
    if not faults:
        return _as(check.but(reruns=[]), "passed") if check.seen == "failed" else check.but(reruns=[])
    results = [_failing(check, each) for each in faults]
    first = next((each for each in results if not is_accepted(each)), results[0])
    others = {each.failure: each for each in results if each.failure != first.failure}
    return first.but(further=[_without_cases(each) for each in others.values()])


def _without_cases(check: CheckResult) -> CheckResult:
    return check.but(evidence={key: check.evidence[key] for key in check.evidence.keys() - {CASES, SMALLEST}})
