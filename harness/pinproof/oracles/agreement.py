"""The agreement study: how closely two /v1/systemone servers answer the same seeded scenarios."""

import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pinproof.errors import BadInput
from pinproof.system.files import suggestion

Json = dict[str, Any]
# A figure must be at least its threshold if it is one of these, and otherwise at most.
_FLOORS = ("token_parity", "decision_agreement")
DEFAULT_THRESHOLDS = {"token_parity": 1.0, "decision_agreement": 0.95, "mean_dp": 0.02, "worst_dp": 0.1}
LATENCIES = tuple(f"{size}_{rank}_ms" for size in ("one", "five") for rank in ("p50", "p95"))

_FACTS = {
    "Is the parcel late?": ("The parcel is {n} days late.", "The parcel came {n} days early."),
    "Has the customer paid?": ("The customer paid {n} euros.", "The invoice of {n} euros is unpaid."),
    "Is anything damaged?": ("{n} cups arrived broken.", "All {n} cups are intact."),
    "Does the customer want a refund?": ("They ask for their money back.", "They want to keep the order."),
    "Is this a repeat complaint?": ("They have written {n} times before.", "This is their first message."),
}
FIVE_QUESTIONS = {f"q{index}": {"type": "noul", "instructions": text} for index, text in enumerate(_FACTS)}
ROUTING = {"type": "choice", "instructions": "Who should answer?", "criteria": {"billing": None, "shipping": None}}


def scenarios(count: int, seed: int) -> list[str]:
    chance = random.Random(seed)

    def scenario() -> str:
        facts = [chance.choice(pair).format(n=chance.randint(2, 60)) for pair in _FACTS.values()]
        return f"Ticket {chance.randint(1000, 9999)}. " + " ".join(chance.sample(facts, len(facts)))

    return [scenario() for _ in range(count)]


def long_state(seed: int) -> str:
    """About 300 tokens in a real vocabulary."""
    return "\n".join(scenarios(6, seed)) + "\nThe customer is waiting for an answer from support."


def agreement(ours: Sequence[Json], theirs: Sequence[Json]) -> dict[str, float]:
    """From the two servers' replies to the same requests."""
    replies = list(zip(ours, theirs, strict=True))
    answers = [(one["answers"][name], other["answers"][name]) for one, other in replies for name in one["answers"]]
    gaps = [abs(one["noul"] - other["noul"]) for one, other in answers if "noul" in one]

    def decision(answer: Json) -> object:
        return answer["noul"] > 0.5 if "noul" in answer else answer["choice"]

    def tokens(reply: Json) -> object:
        return (reply.get("usage") or {}).get("input_tokens")

    return {
        "scenarios": len(replies),
        "token_parity": fmean(tokens(one) == tokens(other) for one, other in replies),
        "decision_agreement": fmean(decision(one) == decision(other) for one, other in answers),
        "mean_dp": fmean(gaps),
        "worst_dp": max(gaps),
    }


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]


def parse_thresholds(text: str | None) -> dict[str, float]:
    thresholds, names = dict(DEFAULT_THRESHOLDS), [*DEFAULT_THRESHOLDS, *LATENCIES]
    for name, _, value in (part.strip().partition("=") for part in (text or "").split(",") if part.strip()):
        if name not in names:
            raise BadInput(f"--thresholds: there is no figure {name!r}; {suggestion(name, names)}")
        try:
            thresholds[name] = float(value)
        except ValueError:
            raise BadInput(f"--thresholds: write {name}=NUMBER") from None
    return thresholds


def breaches(figures: dict[str, float], thresholds: dict[str, float]) -> list[str]:
    return [
        f"{name} is {figures[name]:.4g}, {'under' if name in _FLOORS else 'over'} its threshold of {limit:g}"
        for name, limit in thresholds.items()
        if not (figures[name] >= limit if name in _FLOORS else figures[name] <= limit)
    ]
