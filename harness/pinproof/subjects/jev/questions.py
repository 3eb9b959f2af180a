"""A question as yes/no jobs, and the jobs' probabilities as an answer."""

import json
import re
from itertools import pairwise
from statistics import fmean
from typing import Any

from .wire import Question


def head(bos: str, state: Any) -> str:
    plain = isinstance(state, str) and not re.search("</evidence>", state, re.IGNORECASE | re.ASCII)
    body = state.strip() if plain else json.dumps(state, ensure_ascii=False, indent=1)
    return f"{bos}<evidence>\n{body}\n</evidence>"


def job_count(question: Question) -> int:
    return {"noul": 1, "choice": len(question.texts), "score": len(question.texts) - 1}[question.kind]


def tails(question: Question) -> list[str]:
    """What follows the head in each job's prompt."""
    texts = question.texts
    if question.kind == "choice":
        listing = "".join(f"\n- {text}" for text in texts)
        jobs = [f"\nCandidates:{listing}\nAmong the candidates, is it this one?\nCandidate: {text}" for text in texts]
    elif question.kind == "score":
        scale = f"\nScale from lowest to highest: {' < '.join(texts)}"
        jobs = [f"{scale}\nIs the answer at the following level or higher?\nLevel: {text}" for text in texts[1:]]
    else:
        jobs = [""]
    return [f"\n\nQuestion: {question.instructions}{job}\nAnswer:" for job in jobs]


def answer(question: Question, yes: list[float]) -> dict[str, Any]:
    if question.kind == "noul":
        return {"type": "noul", "noul": yes[0]}
    return (_choice if question.kind == "choice" else _score)(question.criteria, yes)


def _clamp(value: float) -> float:
    return min(1.0, max(0.0, value))


def _choice(options: dict[str, Any], yes: list[float]) -> dict[str, Any]:
    total, uniform = sum(yes), 1 / len(yes)
    shares = dict(zip(options, [value / total if total > 0 else uniform for value in yes], strict=True))
    winner = max(shares, key=shares.__getitem__)
    confidence = _clamp((shares[winner] - uniform) / (1 - uniform))
    return {"type": "choice", "choice": winner, "probabilities": shares, "confidence": confidence}


def _score(levels: list[Any], at_least: list[float]) -> dict[str, Any]:
    # Pool adjacent violators: P(level >= k) cannot rise with k.
    pools: list[list[float]] = []
    for value in at_least:
        pools.append([value])
        while len(pools) > 1 and fmean(pools[-2]) < fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    falling = [1.0, *(_clamp(fmean(pool)) for pool in pools for _ in pool), 0.0]
    shares = [max(0.0, higher - lower) for higher, lower in pairwise(falling)]
    mode, middle = shares.index(max(shares)), (len(levels) - 1) / 2
    spread = sum(share * abs(level - mode) for level, share in enumerate(shares))
    return {
        "type": "score",
        "score": sum(level * share for level, share in enumerate(shares)),
        "legend": {str(index): level for index, level in enumerate(levels)},
        "probabilities": {str(index): share for index, share in enumerate(shares)},
        "confidence": _clamp(1 - spread / fmean(abs(level - middle) for level in range(len(levels)))),
    }
