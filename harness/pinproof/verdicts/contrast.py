"""Faults that neither run shows alone: a check passed on both builds, but what it found differs."""

from collections.abc import Sequence

from pinproof.symptoms import tagged
from pinproof.verdicts.records import CheckResult, Json, Report

BETWEEN_BUILDS = "between_builds"
_BETWEEN_KERNELS = 0.3
_MORE_IS_FINE = ("context for each slot", "slots")


def changes_of_meaning(was: Json, now: Json) -> list[tuple[str, object, object]]:
    return [(name, was[name], now[name]) for name in was if name in now and was[name] != now[name]]


def _is_gain(name: str, before: object, after: object) -> bool:
    return name in _MORE_IS_FINE and isinstance(before, int) and isinstance(after, int) and after > before


def _furthest_logprob(was: Sequence[dict[str, float]], now: Sequence[dict[str, float]]) -> float:
    """Among OLD's three likeliest tokens after each prompt. One that has left NEW's list is at most at its last."""
    gaps = [
        abs(value - after[token]) if token in after else value - min(after.values())
        for before, after in zip(was, now, strict=False)
        if after
        for token, value in sorted(before.items(), key=lambda item: -item[1])[:3]
    ]
    return max(gaps, default=0)


def against(was: CheckResult, now: CheckResult, old: Report, new: Report) -> CheckResult:
    """NEW's result, judged by what OLD found."""
    if not was.seen == now.seen == "passed":
        return now

    def ending(outcome: str, summary: str) -> CheckResult:
        evidence = now.evidence | {BETWEEN_BUILDS: True}
        return now.but(outcome=outcome, raw=outcome, summary=summary, message=summary, evidence=evidence)

    before, after = was.evidence, now.evidence
    changes = changes_of_meaning(before.get("meaning", {}), after.get("meaning", {}))
    if losses := [change for change in changes if not _is_gain(*change)]:
        told = "; ".join(f"{name} is {value}, was {former}" for name, former, value in losses)
        return ending("failed", tagged(f"your launch line means something else now: {told}", losses))
    if "meaning" in before and "meaning" not in after:
        return ending("error", "NEW's report does not say what the launch line means")
    setup = after.get("setup", "")
    strict, used, noise = old.used_tolerances.get(setup), new.used_tolerances.get(setup), after.get("noise", 0)
    if strict and used and ("setup" in after or not new.tolerances) and strict < noise <= used:
        return ending("failed", f"its results are {noise:.3f} nats apart, over the old build's tolerance of {strict:g}")
    # Two builds may also differ in their kernels, which one build's noise does not show.
    limit = max(2 * (strict or 0), _BETWEEN_KERNELS)
    if (moved := _furthest_logprob(before.get("logprobs", ()), after.get("logprobs", ()))) > limit:
        told = f"your model's logprobs on the two builds are {moved:.3f} nats apart (rounding is under {limit:g})"
        return ending("failed", told)
    if "greedy" in before and not after.get("compared_with_old") and before["greedy"] != after.get("greedy"):
        return ending("error", "sampled requests have other greedy forms; only a run of NEW as a pin can rule out ties")
    return now
