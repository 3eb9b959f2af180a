"""What /v1/systemone must answer, from its specification and apart from the proxy's code."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from pinproof.errors import Violation
from pinproof.oracles.prediction import common_prefix

Json = dict[str, Any]


def _as_text(value: Any) -> str:
    compact = {"sort_keys": True, "separators": (",", ":"), "ensure_ascii": False}
    return value.strip() if isinstance(value, str) else json.dumps(value, **compact)  # type: ignore[arg-type]


def evidence(state: Any, bos: str) -> str:
    quoted = not isinstance(state, str) or b"</evidence>" in state.encode().lower()
    return (
        bos
        + "<evidence>\n"
        + (json.dumps(state, indent=1, ensure_ascii=False) if quoted else state.strip())
        + "\n</evidence>"
    )


def job_prompts(state: Any, question: Json, bos: str) -> list[str]:
    kind, criteria = question["type"], question.get("criteria")
    default = {"choice": "Which option fits the evidence best?", "score": "Which level fits the evidence best?"}
    asked = _as_text(question.get("instructions") or "") or default.get(kind, "Does the evidence support a yes?")
    jobs = [[asked]]
    if kind == "choice":
        options = [
            key if value in (None, "") else f"{key}: {_as_text(value)}" for key, value in question["criteria"].items()
        ]
        lines = [asked, "Candidates:", *(f"- {option}" for option in options), "Among the candidates, is it this one?"]
        jobs = [[*lines, f"Candidate: {option}"] for option in options]
    elif kind == "score":
        levels = [_as_text(level) for level in criteria or ()]
        lines = [asked, "Scale from lowest to highest: " + " < ".join(levels)]
        jobs = [[*lines, "Is the answer at the following level or higher?", f"Level: {level}"] for level in levels[1:]]
    return [evidence(state, bos) + "\n\nQuestion: " + "\n".join([*job, "Answer:"]) for job in jobs]


def input_tokens(state: Any, questions: Json, bos: str, tokenize: Callable[[str], Sequence[int]]) -> int:
    """Every job's whole prompt, with the state counted once."""
    prompts = [tokenize(text) for question in questions.values() for text in job_prompts(state, question, bos)]
    head = tokenize(evidence(state, bos))[:-1]
    shared = min(common_prefix(head, prompt) for prompt in prompts)
    return sum(map(len, prompts)) - shared * (len(prompts) - 1)


def distribution(question: Json, yes: list[float]) -> list[float]:
    """What `probabilities` of an answer must give, from its jobs' P(yes)."""
    if question["type"] == "noul":
        return yes
    if question["type"] == "choice":
        return [value / sum(yes) for value in yes]
    # Isotonic regression in closed form: the least, over starts, of the greatest mean of a run through k.
    count = len(yes)
    fitted = [
        min(max(sum(yes[start:end]) / (end - start) for end in range(k + 1, count + 1)) for start in range(k + 1))
        for k in range(count)
    ]
    return [above - below for above, below in zip([1.0, *fitted], [*fitted, 0.0], strict=True)]


def probabilities(answer: Json) -> list[float]:
    return [answer["noul"]] if answer["type"] == "noul" else list(answer["probabilities"].values())


def assert_well_formed(answer: Any, question: Json, name: str) -> None:
    kind = question["type"]
    try:
        values = probabilities(answer)
        keys = list(question.get("criteria") or ()) if kind == "choice" else list(map(str, range(len(values))))
        sound = answer["type"] == kind and all(
            type(value) in (int, float) and 0 <= value <= 1 + 1e-6 for value in values
        )
        if sound and kind != "noul":
            sound = set(answer["probabilities"]) == set(keys) and len(values) == len(question["criteria"])
            sound = sound and math.isclose(sum(values), 1, abs_tol=0.05)
    except (KeyError, TypeError, AttributeError):
        sound = False
    if not sound:
        raise Violation(f"the answer to {name!r} is not a well-formed {kind}: {str(answer)[:200]}", code="wrong-shape")


def assert_summary_follows(answer: Json, question: Json) -> None:
    """The winner, score, legend and confidence are functions of the probabilities."""
    shares = probabilities(answer)
    count, top = len(shares), shares.index(max(shares))
    expected: Json = {}
    if answer["type"] == "choice":
        expected = {"choice": list(question["criteria"])[top], "confidence": (count * shares[top] - 1) / (count - 1)}
    elif answer["type"] == "score":
        uniform = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
        expected = {
            "score": sum(level * share for level, share in enumerate(shares)),
            "confidence": max(0.0, 1 - sum(share * abs(level - top) for level, share in enumerate(shares)) / uniform),
            "legend": {str(level): value for level, value in enumerate(question["criteria"])},
        }
    for key, value in expected.items():
        got = answer.get(key)
        if not (abs(got - value) < 1e-6 if isinstance(value, float) and isinstance(got, int | float) else got == value):
            raise Violation(
                f"{key} is {got!r}, but the probabilities {shares} give {value!r}", code=f"summary-differs: {key}"
            )
