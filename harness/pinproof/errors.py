"""One exception tree. The class of an exception decides a check's outcome and a command's exit status."""

from typing import Any

HOLDS, FAILED, BAD_INPUT, UNVERIFIED = 0, 1, 2, 3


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
    """A promise is broken. `evidence` is data for reports, such as a token diff."""

    exit_status = FAILED

    def __init__(self, message: str, evidence: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.evidence = evidence or {}


class Refused(Violation):
    """The server answered with an error status. Catch it where a refusal is the right answer."""

    def __init__(self, message: str, status: int, body: Any) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class MissingField(Violation, KeyError):
    """A reply lacks a field that the check reads."""

    def __str__(self) -> str:
        return str(self.args[0])


class Crashed(Violation):
    """The engine died or dropped the connection."""


class Hung(Violation):
    """The engine did not answer before the deadline."""


class BindingBroken(Violation):
    """Our binding no longer compiles against the build's C API."""

    def __init__(self, message: str) -> None:
        super().__init__(message, {"api": True})
