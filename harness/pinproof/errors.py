"""One exception tree. The class of an exception decides a check's outcome and a command's exit status."""

import hashlib
import math
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

HOLDS, FAILED, BAD_INPUT, UNVERIFIED = 0, 1, 2, 3
NATS, TOKENS = "nats", "tokens"
NOT_FINITE, CONTROL_FAILED = ": not finite", "control-not-served"


class Kind(StrEnum):
    """Mildest first."""

    REFUSED = "refused"
    WRONG = "wrong"
    HANG = "hang"
    CRASH = "crash"


@dataclass(frozen=True)
class Failure:
    """All that a verdict reads of a failure. A code is a name, and after a colon what tells two of that name apart."""

    kind: Kind
    code: str
    size: float | None = None
    unit: str = ""

    @classmethod
    def of(cls, kind: Kind, code: str, size: float | None = None, unit: str = "") -> "Failure":
        """A NaN or an infinity is a failure of its own, which no bound on a size covers."""
        if size is None:
            return cls(kind, code)
        return (
            cls(kind, code, round(abs(float(size)), 4), unit) if math.isfinite(size) else cls(kind, code + NOT_FINITE)
        )

    @property
    def is_fatal(self) -> bool:
        return self.kind in (Kind.CRASH, Kind.HANG)


def coded(name: str, words: object) -> str:
    """A code with an engine's own words in it, less the numbers that differ from one example to the next."""
    gist = re.sub(r"(?<![\w.])\d+(\.\d+)?\b|(?<=\.)\d+\b", "N", " ".join(str(words).split()))[:100]
    return f"{name}: {gist}" if gist else name


def tag(*facts: object) -> str:
    """For the code of a failure whose numbers and text are its essence: one with other facts is another failure."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]


class PinproofError(Exception):
    """Something to tell the user in a few lines, without a traceback."""

    exit_status = UNVERIFIED


class BadInput(PinproofError):
    """An option or a file is wrong."""

    exit_status = BAD_INPUT


class CannotVerify(PinproofError):
    """The machine lacks something, or an engine does not start."""


class Inconclusive(PinproofError):
    """The check ran but proved nothing: the feature did not engage, or there were too many ties."""


class Unsupported(PinproofError):
    """The build or the model lacks the feature."""


class Violation(PinproofError, AssertionError):
    """A promise is broken. The message is for people, and `evidence` is data for reports, such as a token diff.

    With no `code`, the source text around the `raise` is taken for one.
    """

    exit_status = FAILED
    kind = Kind.WRONG

    def __init__(
        self,
        message: str,
        evidence: dict[str, Any] | None = None,
        *,
        code: str = "",
        size: float | None = None,
        unit: str = "",
    ) -> None:
        super().__init__(message)
        self.evidence = evidence or {}
        self.failure = Failure.of(self.kind, code, size, unit)

    @classmethod
    def of(cls, failure: Failure, message: str, evidence: dict[str, Any] | None = None) -> "Violation":
        """That failure, in other words."""
        violation = cls(message, evidence)
        violation.failure = failure
        return violation


class Refused(Violation):
    """The server answered with an error status. Catch it where a refusal is the right answer."""

    kind = Kind.REFUSED

    def __init__(self, message: str, status: int, body: Any) -> None:
        error = body.get("error", body) if isinstance(body, dict) else body
        self.status, self.body = status, body
        self.said = str(error.get("message", error) if isinstance(error, dict) else error)
        # What follows a colon quotes the request or the reply.
        super().__init__(message, code=coded(f"http-{status}", re.split(r": |\n", self.said)[0]))


class MissingField(Violation, KeyError):
    """A reply lacks a field that the check reads."""

    def __str__(self) -> str:
        return str(self.args[0])


class Crashed(Violation):
    """The engine died or dropped the connection."""

    kind = Kind.CRASH


class Hung(Violation):
    """The engine did not answer before the deadline."""

    kind = Kind.HANG


class BindingBroken(Violation):
    """Our binding no longer compiles against the build's C API."""

    def __init__(self, message: str) -> None:
        super().__init__(message, {"api": True}, code="binding-broken")
