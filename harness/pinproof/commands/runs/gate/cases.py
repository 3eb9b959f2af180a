"""The speed gate as a part of a comparison: which cases are measured, and what goes into the verdict."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from pinproof.commands.runs.gate.timing import gate_cases
from pinproof.config.spec import Spec
from pinproof.errors import BadInput, PinproofError
from pinproof.results.records import SpeedCase
from pinproof.results.verdict import Terms
from pinproof.servers.targets.resources import Resources
from pinproof.system.text import headline

_SECONDS_A_WORKLOAD = {"quick": 6, "thorough": 30}


def _words_of(keyword: str | None) -> list[str]:
    return [word.strip().lower() for word in (keyword or "").split(" or ")]


def named_by(keyword: str | None) -> Callable[[str], bool]:
    """-k chooses among the gate's cases by a part of their names."""
    return lambda name: any(word in name.lower() for word in _words_of(keyword))


def with_named_cases(old: Spec, new: Spec, terms: Terms, keyword: str | None) -> Terms:
    """What is asked for by name must be measured."""
    terms = with_speed(old, new, terms, named_by(keyword))
    measured = [case.name for case in terms.speed or () if case.broken or not case.skipped]
    missed = [word for word in _words_of(keyword) if word and not any(map(named_by(word), measured))]
    gaps = [f"no case of the gate with {word!r} in its name was measured" for word in missed]
    return replace(terms, gaps=[*terms.gaps, *gaps])


def _in_one_runtime(*specs: Spec) -> Sequence[Spec]:
    """A script cannot run in a container, and a container is slower to start and to answer."""
    pins = [pin for spec in specs for pin in spec.pins.values()]
    has_script = any(pin.is_script() for pin in pins)
    specs = tuple(replace(spec, client=None) for spec in specs)  # one process cannot import two versions of it
    can_move = all(spec.runtime == "auto" for spec in specs) and not any(pin.is_image for pin in pins)
    return [replace(spec, runtime="process") for spec in specs] if has_script and can_move else specs


def with_speed(old: Spec, new: Spec, terms: Terms, wanted: Callable[[str], bool] = bool) -> Terms:
    cases: list[SpeedCase] = []
    gaps = list(terms.gaps)
    with ExitStack() as stack:
        try:
            before, after = (stack.enter_context(closing(Resources(spec))) for spec in _in_one_runtime(old, new))
            timed = {name: target for name, target in after.targets.items() if name not in terms.added}
            cases.extend(gate_cases(before.targets, timed, _SECONDS_A_WORKLOAD[new.profile], wanted))
        except KeyboardInterrupt:
            gaps.append("the run was interrupted")
        except BadInput:
            raise
        except PinproofError as error:
            gaps.append(headline(str(error)))
    return replace(terms, speed=cases, gaps=gaps)
