"""`pinproof diff`: the same checks on two sets of pins, and what differs."""

import argparse
import re
from contextlib import suppress
from dataclasses import replace

from pinproof import resources
from pinproof.commands import kept
from pinproof.commands.acceptance import write_acceptance
from pinproof.commands.comparison import Side, confirmed, no_checks, run_sides, with_named_cases
from pinproof.commands.runs import target_of
from pinproof.commands.saved import narrowed
from pinproof.commands.spreading import needs_one_core
from pinproof.config import Pins, find_pins, load_pins
from pinproof.devices import DEVICES
from pinproof.errors import BadInput, CannotVerify
from pinproof.files import user_path
from pinproof.kinds import KINDS, LLAMA, owner_of
from pinproof.known import all_known_failures
from pinproof.pins.pin import Pin, parse_pin
from pinproof.pins.source import commit_of, git
from pinproof.progress import say
from pinproof.report import terminal
from pinproof.report.files import publish
from pinproof.report.text import plural
from pinproof.spec import Spec
from pinproof.spec.model import YOUR_LINE
from pinproof.spec.options import Options
from pinproof.spec.resolve import line_in, resolve, with_checksums
from pinproof.verdicts.records import LAUNCH_CHECK, Report
from pinproof.verdicts.storage import read_report
from pinproof.verdicts.verdict import Terms, Verdict, decide


def run(values: argparse.Namespace) -> int:
    options, reason = Options.among(vars(values)), accepted_reason(getattr(values, "accept", None))
    spec = resolve(options, {}, accepting=bool(reason))
    if values.base and values.old:
        raise BadInput("diff takes OLD and NEW, or --base, not both")
    if values.base:
        old, new, terms = _changed_since(values.base, options, spec)
    else:
        (old, new), terms = _named((values.old, values.new), values.target, options, spec), Terms(spec.known)
    verdict = compare(old, new, terms, spec, speed=not values.no_speed, reason=reason)
    publish(terminal.diff_text(verdict), verdict, spec.reports)
    return verdict.status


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
    before, after = confirmed(sides, *_first_runs(ran or sides[0], sides[1], spec.rerun), terms)
    if timed and isinstance(old, Spec) and isinstance(new, Spec) and not (before.partial or after.partial):
        terms = with_named_cases(old, new, terms, spec.keyword if spec.only == ("bench",) else None)
    verdict = decide(after, before, terms)
    if reason and not (before.partial or after.partial):
        count = write_acceptance(verdict, terms.known, spec.known_file, reason)
        say(
            f"wrote {plural(count, 'entry', 'entries')} to {spec.known_file}: review them"
            if count
            else "there is nothing to accept"
        )
        if count:
            verdict = decide(after, before, replace(terms, known=all_known_failures(spec.known_file)))
    return verdict


def _first_runs(old: Side, new: Side, rerun: bool) -> tuple[Report, Report]:
    """NEW always runs. On probes it needs nothing of OLD, so it is kept too, for the day when it is OLD."""
    old_key = kept.key_of(old) if isinstance(old, Spec) else None
    new_key = kept.key_of(new) if isinstance(new, Spec) and needs_one_core(new) else None
    reports = run_sides((old_key and not rerun and kept.recall(old_key)) or old, new)
    for key, report in zip((old_key, new_key), reports, strict=True):
        if key:
            kept.keep(key, report)
    return reports


def prepared(side: Side, *, shrink: bool = True, saves_known: bool = False) -> Side:
    """A side's spec for the checks. Shrinking is off where the failures must be those that a later `check` meets."""
    if isinstance(side, Report):
        return side
    folders = tuple(name for name in side.only if name != "bench")
    starts = side.line and any(pin.kind not in ("url", *KINDS[name].subject_pins) for name, pin in side.pins.items())
    asked = tuple(dict.fromkeys([*side.asked, *([YOUR_LINE] if starts else [])]))
    if side.only and not folders:
        return replace(side, only=(), keyword=LAUNCH_CHECK, asked=(YOUR_LINE,)) if starts else no_checks(side)
    # Given by name, so that a known failure's reproduction is saved too: on NEW it may be the regression.
    artifacts = side.artifacts or (".pinproof" if saves_known else None)
    return replace(side, only=folders, asked=asked, shrink=shrink, artifacts=artifacts)


def _named(words: tuple[str | None, str | None], named: str | None, options: Options, spec: Spec) -> tuple[Side, Side]:
    old, new = words
    if not (old and new):
        raise BadInput("diff takes OLD and NEW, each a pin or a saved JSON report; or --base GIT_REF")

    def is_report(word: str) -> bool:
        return not re.match(r"[bB]?\d+$|[a-z]+:", word.strip()) and (word.endswith(".json") or user_path(word).exists())

    pins = {word: parse_pin(word) for word in (old, new) if not is_report(word)}
    if options.server_args and (old not in pins or new not in pins):
        raise BadInput("--server-args needs two pins: a saved report cannot be started")
    target = target_of(named, *pins.values())

    def side(word: str) -> Side:
        if word not in pins:
            return narrowed(read_report(user_path(word)), spec, named)
        return replace(
            resolve(replace(options, known_failures=None), {target: pins[word]}),
            known=spec.known,
            known_file=spec.known_file,
        )

    return side(old), side(new)


def _changed(old: Pins, new: Pins) -> dict[str, Pin]:
    def exactly(pin: Pin | None) -> object:
        return pin and (pin, pin.sha256)

    return {name: pin for name, pin in new.pins.items() if exactly(old.pins.get(name)) != exactly(pin)}


def _changed_since(base: str, options: Options, spec: Spec) -> tuple[Side, Side, Terms]:
    path = find_pins(options.pins)
    if path == resources.PINS and path != user_path("pins.toml") and not options.pins:
        raise BadInput("--base compares pins.toml, and this folder has none; `pinproof init` writes one")
    commit = commit_of(path.parent, base)
    # From where the branch left the base, whose own later bumps are not its doing. A shallow clone cannot tell.
    with suppress(BadInput):
        commit = git(path.parent, "merge-base", commit, "HEAD").strip()
    files = {name: (load_pins(path, name, revision=commit), load_pins(path, name)) for name in DEVICES}
    before, after = files[spec.device.name]
    changed = _changed(before, after)
    # With --device, the user has said which lane this run is for.
    gaps = [
        f"the {device} pin of {name} has changed to {pin}, and was not run; give each lane its --device"
        for device, pair in files.items()
        for name, pin in _changed(*pair).items()
        if not options.device and changed.get(name) != pin
    ]
    old_line = spec.line if options.server_args is not None else line_in(before.settings, path)
    if spec.line and old_line and old_line != spec.line and LLAMA.name in after.pins:
        changed.setdefault(LLAMA.name, after.pins[LLAMA.name])
    if not changed:
        raise CannotVerify(
            "; ".join(gaps) or f"no pin of {path.name} has changed since {base}, so there is nothing to compare"
        )
    olds = with_checksums({name: before.pins[name] for name in changed if name in before.pins}, before)
    added = [
        name
        for name in KINDS
        if name not in olds and (name in changed or owner_of(name) in changed) and owner_of(name) not in olds
    ]
    new = replace(spec, pins=changed, named=tuple(changed))
    # A pull request may mend the launch line for the new build, so each side starts under its own.
    old = replace(spec, pins=olds, named=tuple(olds), line=spec.line and (old_line or spec.line))
    return old if olds else no_checks(old), new, Terms(spec.known, added, gaps)
