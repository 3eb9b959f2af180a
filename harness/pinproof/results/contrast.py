"""Faults that neither run shows alone: a check passed on both builds, but what it found differs."""

import itertools

from pinproof.errors import NATS, TOKENS, Failure, Kind, tag
from pinproof.oracles.cases import CASES
from pinproof.oracles.distances import largest, step_gap, vector_gap
from pinproof.results.records import CheckResult, Json, Report

BETWEEN_BUILDS = "between_builds"
_BETWEEN_KERNELS, _BETWEEN_VECTORS = 0.3, 0.1
_KEPT_OF_THE_REUSE, _FEW_TOKENS = 0.85, 8
_MORE_IS_FINE = ("context for each slot", "slots")
# The keys of evidence that a diff reads on both sides.
_COMPARED = frozenset(
    [CASES, "meaning", "reuse", "setup", "logprobs", "vectors", "greedy", "fields", "flags", "defaults", "rounding"]
)


def is_compared(check: CheckResult, new: Report) -> bool:
    """Whether OLD's result can tell something of a check that passes on NEW."""
    return not _COMPARED.isdisjoint(check.evidence) or bool(check.evidence.get("noise") and new.used_tolerances)


def changes_of_meaning(was: Json, now: Json) -> list[tuple[str, object, object]]:
    return [(name, was[name], now[name]) for name in was if name in now and was[name] != now[name]]


def _is_gain(name: str, before: object, after: object) -> bool:
    return name.startswith(_MORE_IS_FINE) and isinstance(before, int) and isinstance(after, int) and after > before


def _lost_reuse(was: Json | None, now: Json | None) -> tuple[str, Failure] | None:
    """Of a program. One that sends more or fewer prompts moves only one of the count and the share."""
    if not (was and now):
        return None
    shares = [each["reused"] / each["prompt_tokens"] for each in (was, now)]
    if now["stamped"] and not was["stamped"]:
        told = "your program's prompts now start with the time, so the cache is lost whenever the clock moves on"
        return told, Failure(Kind.WRONG, "prompt-starts-with-the-time")
    if now["reused"] < _KEPT_OF_THE_REUSE * was["reused"] - _FEW_TOKENS and shares[1] < _KEPT_OF_THE_REUSE * shares[0]:
        told = "your program has lost the cache: {1:.0%} of its prompt tokens are reused, and {0:.0%} were".format(
            *shares
        )
        return told, Failure.of(Kind.WRONG, "cache-not-reused", was["reused"] - now["reused"], TOKENS)
    return None


def against(was: CheckResult, now: CheckResult, old: Report, new: Report) -> CheckResult:
    """NEW's result, judged by what OLD found."""
    if not was.seen == now.seen == "passed":
        return now

    def ending(summary: str, failure: Failure | None = None) -> CheckResult:
        outcome = "failed" if failure else "error"
        evidence = now.evidence | {BETWEEN_BUILDS: True}
        return now.but(
            outcome=outcome, raw=outcome, summary=summary, message=summary, evidence=evidence, failure=failure
        )

    before, after = was.evidence, now.evidence
    changes = changes_of_meaning(before.get("meaning", {}), after.get("meaning", {}))
    if losses := [change for change in changes if not _is_gain(*change)]:
        told = "; ".join(f"{name} is {value}, was {former}" for name, former, value in losses)
        return ending(
            f"your launch line means something else now: {told} [#{tag(losses)}]",
            Failure(Kind.WRONG, f"meaning-changed: {tag(losses)}"),
        )
    if "meaning" in before and "meaning" not in after:
        return ending("NEW's report does not say what the launch line means")
    if lost := _lost_reuse(before.get("reuse"), after.get("reuse")):
        return ending(*lost)
    setup = after.get("setup", "")
    strict, used, noise = old.used_tolerances.get(setup), new.used_tolerances.get(setup), after.get("noise", 0)
    if strict and used and ("setup" in after or not new.tolerances) and strict < noise <= used:
        return ending(
            f"its results are {noise:.3f} nats apart, over the old build's tolerance of {strict:g}",
            Failure.of(Kind.WRONG, "noisier-than-old", noise, NATS),
        )
    # Two builds may also differ in their kernels, which one build's noise does not show.
    limit = max(2 * (strict or 0), _BETWEEN_KERNELS)
    steps = zip(after.get("logprobs", ()), before.get("logprobs", ()), strict=False)
    if (moved := largest(step_gap(got, wanted) for got, wanted in steps if got)) > limit:
        told = f"your model's logprobs on the two builds are {moved:.3f} nats apart (rounding is under {limit:g})"
        return ending(told, Failure.of(Kind.WRONG, "logprobs-moved", moved, NATS))
    vectors = itertools.zip_longest(after.get("vectors", ()), before.get("vectors", ()), fillvalue=())
    if (moved := largest(vector_gap(got, wanted) for got, wanted in vectors)) > _BETWEEN_VECTORS:
        told = f"the vectors or scores on the two builds are {moved:.3f} of their length apart"
        return ending(told, Failure.of(Kind.WRONG, "vectors-moved", moved, "lengths"))
    if "greedy" in before and not after.get("compared_with_old") and before["greedy"] != after.get("greedy"):
        return ending("sampled requests have other greedy forms; only a run of NEW as a pin can rule out ties")
    return now
