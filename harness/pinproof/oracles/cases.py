"""A generated case: what was sent, what came back, and which rules that broke. And how two builds differ on one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from pinproof.errors import Failure, Kind
from pinproof.oracles.dialect import shared_length
from pinproof.oracles.distances import largest

CASES, GENERATED = "cases", "generated"  # in a check's evidence; the second says that it fails by its cases alone
ALIVE, SAME_ANSWER, TAKES_EFFECT, ADDS_UP, AS_ON_OLD = "alive", "same-answer", "takes-effect", "adds-up", "as-on-old"
_FEW_TOKENS, _SMALL_SHARE, _OTHER_KERNELS = 8, 0.1, 5


class Breach(BaseModel):
    code: str
    says: str
    kind: Kind = Kind.WRONG
    cause: str = ""  # breaches with the same cause are one finding
    known: bool = False  # to its own run

    @property
    def failure(self) -> Failure:
        return Failure(self.kind, self.code)

    def is_no_worse_than(self, before: "Breach") -> bool:
        """On the same case. A race or a reworded error changes how a request is lost, and its sender loses no more."""
        both_lose_it = all(each.code.startswith(f"{ALIVE}:") for each in (self, before))
        return self.code == before.code or (both_lose_it and self.failure.is_fatal <= before.failure.is_fatal)


class Case(BaseModel):
    key: str  # the same on every build
    sent: str  # for people
    refusal: str = ""  # why it was not served
    basis: str = ""  # what the answer depends on beside the seed; two cases are compared only if it is the same
    seen: dict[str, Any] = Field(default_factory=dict)  # each of these must be equal
    text: str | None = None
    firm: int | None = None  # how much of the text comes before a near-tie, if not all of it
    numbers: list[float] = Field(default_factory=list)
    tolerance: float = 0
    state: str = ""  # the flags and the history that the next two depend on
    reused: int | None = None
    drafts: list[int] = Field(default_factory=list)  # made and accepted
    held: bool | None = None  # a constraint kept the model from what it wanted
    fields: list[str] = Field(default_factory=list)
    documented: bool = True
    racy: bool = False
    breaches: list[Breach] = Field(default_factory=list)


def as_evidence(cases: Sequence[Case]) -> dict[str, object]:
    return {CASES: [case.model_dump(mode="json", exclude_defaults=True) for case in cases]}


def cases_in(evidence: dict[str, Any]) -> dict[str, Case]:
    return {case.key: case for case in map(Case.model_validate, evidence.get(CASES, ()))}


@dataclass(frozen=True)
class Difference:
    aspect: str
    says: str
    is_loss: bool = False  # a regression, and not only a change


def difference(was: Case, now: Case, same_kernels: bool = True) -> Difference | None:
    """The worst way in which NEW's case is not OLD's. What either build got wrong is left to the other rules."""
    if was.refusal or (was.sent, was.basis) != (now.sent, now.basis) or was.racy or now.racy:
        return None
    had, has = ({each.code for each in case.breaches} for case in (was, now))
    if now.refusal:
        said = f"it is refused, and was served: {now.refusal}"
        return None if has - had else Difference("refused", said, is_loss=was.documented and not was.breaches)
    if was.held and now.held is False and not has - had:
        return Difference("constraint", "its constraint no longer holds", is_loss=was.documented and not was.breaches)
    if had - has:
        return None
    lost = (was.reused or 0) - now.reused if now.reused is not None and was.state == now.state else 0
    if lost > max(_FEW_TOKENS, _SMALL_SHARE * (was.reused or 0)):
        said = f"it reuses {now.reused} tokens of the cache, and reused {was.reused}"
        return Difference("reuse", said, is_loss=was.documented and not was.breaches)
    return None if has - had else _other_numbers(was, now, same_kernels) or _other_answer(was, now)


def _other_numbers(was: Case, now: Case, same_kernels: bool) -> Difference | None:
    limit = was.tolerance * (1 if same_kernels else _OTHER_KERNELS)
    gap = largest(abs(one - other) for one, other in zip(was.numbers, now.numbers, strict=False))
    return (
        Difference("numbers", f"its numbers moved by {gap:.2g} (rounding is under {limit:g})") if gap > limit else None
    )


def _other_answer(was: Case, now: Case) -> Difference | None:
    if was.text is not None and now.text is not None and was.text != now.text:
        at = shared_length(was.text, now.text)
        if was.firm is not None and at >= was.firm:
            return None
        got, had = (text[max(at - 16, 0) : at + 32] for text in (now.text, was.text))
        return Difference("answer", f"it gives {got!r}, and gave {had!r}")
    if any(was.drafts) and now.drafts and was.state == now.state and was.drafts != now.drafts:
        said = "{1} of its {0} drafts are accepted".format(*now.drafts)
        return Difference("drafts", said + ", and {1} of {0} were".format(*was.drafts))
    for name, value in was.seen.items():
        if now.seen.get(name, value) != value:
            return Difference(name, f"its {name}: {now.seen[name]!r:.120}, was {value!r:.120}")
    return None
