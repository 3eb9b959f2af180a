"""`pinproof diff`: the same checks on two sets of pins, and what differs."""

import argparse
import re
from dataclasses import replace

from pinproof.builds.pins import parse_pin
from pinproof.commands.runs.acceptance import write_acceptance
from pinproof.commands.runs.check_run import target_of
from pinproof.commands.runs.comparison import Comparison
from pinproof.commands.runs.gate.cases import with_named_cases
from pinproof.commands.runs.saved import narrowed
from pinproof.commands.runs.shrinking import with_smallest
from pinproof.commands.runs.sides import Side, no_checks
from pinproof.config.branch import Branch
from pinproof.config.known_failures import load_known_failures
from pinproof.config.options import Options
from pinproof.config.repository.project import absence_of
from pinproof.config.resolve import as_given, with_its_deployment
from pinproof.config.spec import DEFAULT_ARTIFACTS, YOUR_LINE, Spec
from pinproof.config.stand_ins import runnable
from pinproof.errors import HOLDS, BadInput
from pinproof.results.defects.expectations import Expectations
from pinproof.results.records import LAUNCH_CHECK, Report
from pinproof.results.report import terminal
from pinproof.results.report.files import NOTHING_TO_COMPARE, concluded, publish, publish_nothing
from pinproof.results.storage import read_report
from pinproof.results.verdict import Terms, Verdict, decide
from pinproof.system import outlet
from pinproof.system.files import user_path
from pinproof.system.progress import say
from pinproof.system.text import plural, printable

_WHOLE_RUN = "run"


def run(values: argparse.Namespace) -> int:
    options, reason = Options.among(vars(values)), accepted_reason(getattr(values, "accept", None))
    spec = as_given(options, {}, accepting=bool(reason))
    if values.base and values.old:
        raise BadInput("diff takes OLD and NEW, or --base, not both")
    old: Side
    new: Side
    terms = Terms(Expectations(spec.known))
    if not values.base:
        old, new = _named((values.old, values.new), values.target, options, spec)
    elif change := (branch := Branch(values.base, options, spec)).change():
        old, new = change.old, change.new
        terms = replace(terms, added=change.added, gaps=change.gaps, other_model=change.other_model)
    else:
        return _nothing_to_compare(branch, spec)
    if values.list:
        print(printable(_plan(old, new, terms)))
        return HOLDS
    for source in new.sources if isinstance(new, Spec) else ():
        say(source)
    if isinstance(old, Spec) and isinstance(new, Spec):
        old, new = runnable(old, new)
    else:
        old, new = (runnable(side)[0] if isinstance(side, Spec) else side for side in (old, new))
    old = no_checks(old) if isinstance(old, Spec) and not old.pins else old
    verdict = compare(old, new, terms, spec, speed=not values.no_speed, reason=reason)
    verdict = concluded(verdict, spec)
    publish(terminal.verdict_text(verdict, spec.verbose), verdict, spec.reports)
    return verdict.status


def _nothing_to_compare(branch: Branch, spec: Spec) -> int:
    lines = [f"{NOTHING_TO_COMPARE}: no pin, deployment or program of yours has changed since {branch.base}"]
    lines += [f"Not covered: your patch {name}, which has changed" for name in branch.edited_patches]
    publish_nothing(printable("\n".join(lines)), spec.reports)
    return HOLDS


def _plan(old: Side, new: Side, terms: Terms) -> str:
    def pins(side: Side) -> str:
        return side.title if isinstance(side, Report) else " + ".join(map(str, side.pins.values())) or "nothing"

    told = (
        [*new.sources, *(f"not covered: {each}" for each in new.left_out), *new.gaps] if isinstance(new, Spec) else []
    )
    told += {absence_of(name): 0 for line in new.deployed for name in line.absent} if isinstance(new, Spec) else []
    return "\n".join([f"OLD {pins(old)}", f"NEW {pins(new)}", *(f"  {each}" for each in (*told, *terms.gaps))])


def accepted_reason(text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise BadInput("--accept takes the reason why these regressions do you no harm")
    return text and " ".join(text.split())


def compare(
    old: Side, new: Side, terms: Terms, spec: Spec, *, speed: bool, reason: str | None = None, ran: Report | None = None
) -> Verdict:
    """With a `reason`, what regressed is written to the user's list, and the verdict is given under that list.

    `ran` is OLD's report, where an earlier comparison has made it."""
    both_run = isinstance(old, Spec) and isinstance(new, Spec)
    if not both_run and "bench" in spec.only:
        raise BadInput("the speed gate needs two pins: a saved report cannot be started")
    timed = both_run and speed and ("bench" in spec.only or not (spec.only or spec.keyword))
    if spec.only == ("bench",) and not timed:
        raise BadInput("--only bench and --no-speed leave nothing to do")
    sides = prepared(old, shrink=not reason), prepared(new, shrink=not reason, saves_known=True)
    before, after = Comparison(*sides, terms).reports(ran, rerun=spec.rerun)
    if timed and isinstance(old, Spec) and isinstance(new, Spec) and not (before.partial or after.partial):
        terms = with_named_cases(old, new, terms, spec.keyword if spec.only == ("bench",) else None)
    if isinstance(sides[0], Spec) and isinstance(sides[1], Spec) and sides[1].shrink and not after.partial:
        after = with_smallest(sides[0], sides[1], decide(after, before, terms))
    verdict = decide(after, before, terms)
    if reason and not (before.partial or after.partial):
        if count := write_acceptance(verdict, spec.known_file, reason):
            say(f"wrote {plural(count, 'entry', 'entries')} to {spec.known_file}: review them")
            accepted = Expectations(load_known_failures(spec.known_file))
            return decide(after, before, replace(terms, expectations=accepted))
        say("there is nothing to accept")
    return verdict


def prepared(side: Side, *, shrink: bool = True, saves_known: bool = False) -> Side:
    """A side's spec for the checks. Shrinking is off where the failures must be those that a later `check` meets."""
    if isinstance(side, Report):
        return side
    folders = tuple(name for name in side.only if name != "bench")
    starts = side.lines and any(not pin.is_attached and pin.subject_of != name for name, pin in side.pins.items())
    asked = tuple(dict.fromkeys([*side.asked, *([YOUR_LINE] if starts else [])]))
    if side.only and not folders:
        return replace(side, only=(), keyword=LAUNCH_CHECK, asked=(YOUR_LINE,)) if starts else no_checks(side)
    # Given by name, so that a known failure's reproduction is saved too: on NEW it may be the regression.
    artifacts = side.artifacts or (DEFAULT_ARTIFACTS if saves_known else None)
    return replace(side, only=folders, asked=asked, shrink=shrink, artifacts=artifacts)


def _named(words: tuple[str | None, str | None], named: str | None, options: Options, spec: Spec) -> tuple[Side, Side]:
    old, new = words
    if not (old and new):
        raise BadInput("diff takes OLD and NEW, each a pin or a saved JSON report; or --base GIT_REF")

    def is_report(word: str) -> bool:
        return not re.match(r"[bB]?\d+$|[a-z]+:", word.strip()) and (word.endswith(".json") or user_path(word).exists())

    pins = {word: parse_pin(word) for word in (old, new) if not is_report(word)}
    if (options.server_args or options.deployment) and (old not in pins or new not in pins):
        raise BadInput("your launch line needs two pins: a saved report cannot be started")
    target = target_of(named, *pins.values())

    outlet.derived_from(user_path(word) for word in (old, new) if word not in pins)
    saved = {word: read_report(user_path(word)) for word in (old, new) if word not in pins}
    if spec.model and not options.models:  # a pin runs on the models that the report ran on
        ran_on = (each.settings.models or "own" for each in saved.values() if each.settings.model)
        options = replace(options, models=next(ran_on, None))

    def side(word: str) -> Side:
        if word in saved:
            return narrowed(saved[word], spec, named)
        pinned = as_given(replace(options, known_failures=None), {target: pins[word]})
        pinned = with_its_deployment(pinned, options, discover=not saved and pins[word].subject_of != target)
        return replace(pinned, known=spec.known, known_file=spec.known_file)

    return side(old), side(new)
