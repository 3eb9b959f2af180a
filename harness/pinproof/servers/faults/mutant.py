"""What a mutant is: one realistic fault, planted in a copy of a subject or in front of a real engine."""

from collections.abc import Callable
from dataclasses import dataclass

from pinproof.errors import CannotVerify
from pinproof.servers.relay import Behaviour, Request, Response
from pinproof.servers.runtime.instance import Command

Forward = Callable[[Request], Response]
Middleware = Callable[[Request, Forward], Response | None]
GLUE, GRAMMAR_GLUE = "wrapper_common.cpp", "wrapper_grammar.cpp"


class Die(Exception):
    """Raised by a middleware, it ends the real server."""


@dataclass(frozen=True)
class Edit:
    file: str  # below subjects/, or a file of the glue
    old: str
    new: str


@dataclass(frozen=True)
class Mutant:
    name: str
    promise: str
    target: str
    # For each pattern of check ids, a regular expression that the failure must match: the right reason.
    catchers: dict[str, str]
    edits: tuple[Edit, ...] = ()
    middleware: Callable[[], Middleware] | None = None  # made anew for each server
    relaunch: Callable[[Command], Command] | None = None  # changes how the server is started
    needs_gpu: bool = False  # it shows only on a device back end
    blunt: bool = False  # it breaks every request, so no check that sends one may pass

    def behaviour(self, forward: Forward, kill: Callable[[], None]) -> Behaviour:
        assert self.middleware
        middleware = self.middleware()

        def behave(request: Request) -> Response | None:
            try:
                return middleware(request, forward)
            except Die:
                kill()
                return None

        return behave

    def edit(self, file: str, text: str) -> str:
        for edit in self.edits:
            if edit.file == file:
                if edit.old not in text:
                    raise CannotVerify(f"the mutant {self.name} no longer applies: {file} lacks {edit.old!r}")
                text = text.replace(edit.old, edit.new)
        return text


def edited(target: str, name: str, promise: str, catchers: dict[str, str], *edits: Edit, cases: str = "") -> Mutant:
    """A fault in a subject's source. `catchers` names checks without `test_`, and `cases` picks their parameters."""
    patterns = {f"{promise}/*::test_{check}{cases}": reason for check, reason in catchers.items()}
    return Mutant(name, promise, target, patterns, edits)
