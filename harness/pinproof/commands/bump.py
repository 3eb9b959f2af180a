"""`pinproof bump`: moves the pin, where it lives, to the newest published build that is safe for this deployment."""

import argparse
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import tomlkit

from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin, pin_for
from pinproof.builds.pins.stable import StablePin
from pinproof.commands.diff import accepted_reason, compare
from pinproof.commands.runs.acceptance import write_acceptance
from pinproof.commands.runs.candidates import TRIES, in_turn, stable_after
from pinproof.config.options import Options
from pinproof.config.pins_file import find_pins, load_pins
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.editing import Edit, NoSuchImage, apply, edits_for
from pinproof.config.repository.sites import Form, Site
from pinproof.config.resolve import as_given, pins_in_place, with_its_deployment
from pinproof.config.spec import Spec
from pinproof.config.stand_ins import runnable
from pinproof.config.targets import LLAMA
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.results.defects.expectations import Expectations
from pinproof.results.findings import findings_of
from pinproof.results.records import header
from pinproof.results.report.documents import to_json
from pinproof.results.report.files import concluded, write_reports
from pinproof.results.report.summary import verdict_line
from pinproof.results.report.terminal import verdict_text
from pinproof.results.verdict import Terms, Verdict, worst
from pinproof.system import resources
from pinproof.system.files import editing, read_text, user_path, with_line_ends_of, write_text
from pinproof.system.outlet import publish_json, publish_text
from pinproof.system.progress import say
from pinproof.system.text import code_block, plural, printable


def run(values: argparse.Namespace) -> int:
    options, reason = Options.among(vars(values)), accepted_reason(values.accept)
    if reason and not values.to:
        raise BadInput("--accept is for the regressions of one build; name it with --to")
    if reason and values.dry_run:
        raise BadInput("--accept writes known-failures.toml, so it cannot be a --dry-run")
    if values.tries is not None and values.tries < 1:
        raise BadInput("--tries must be 1 or more")
    path, spec, sites = _pinned(options)
    pinned, tried, edits, ran = spec.pins[LLAMA.name], dict[Pin, Verdict](), dict[Pin, list[Edit]](), None

    def is_safe(pin: Pin) -> bool:
        return pin in tried and tried[pin].status == HOLDS

    for pin in [pin_for(LLAMA.name, parse_pin(values.to))] if values.to else _newer(spec, values, bool(sites), is_safe):
        try:
            edits[pin] = edits_for(sites, pin)
        except NoSuchImage as error:
            if values.to:
                raise
            say(str(error))
            continue
        say(f"trying {pin}")
        old, new = runnable(spec, replace(spec, pins={LLAMA.name: _as_it_would_be_pinned(pin, edits[pin])}))
        terms = Terms(Expectations(spec.known))
        tried[pin] = verdict = compare(old, new, terms, spec, speed=not values.no_speed, reason=reason, ran=ran)
        say(verdict_line(verdict))
        ran = verdict.old and verdict.old.but(checks=[check.but(reruns=[]) for check in verdict.old.checks])
        if verdict.new.partial:
            break
    if not tried:
        raise CannotVerify(f"none of the builds that are newer than {pinned} has an image; name one with --to")
    chosen = next(filter(is_safe, reversed(tried)), None)
    verb = "would move" if values.dry_run else "moved"
    place = f" in {', '.join(site.place for site in sites)}" if sites else ""
    lines = [
        f"{verb} llama from {sites[0].build if sites else pinned} to {chosen}{place}"
        if chosen
        else f"llama stays at {pinned}"
    ]
    if chosen and not values.dry_run:
        # The list first: if that fails, the pin has not moved without it.
        if not reason and (count := write_acceptance(tried[chosen], spec.known_file, None)):
            lines.append(f"carried {plural(count, 'known failure')} over in {spec.known_file.name}")
        if sites:
            lines += apply(edits[chosen], Checkout.around(spec.folder).root)
        else:
            with editing(path):
                _edit_pin(path, spec, chosen, tried[chosen].new.targets[0].checksum)
    for blocked, found in tried.items():
        lines += [f"{blocked} is blocked by:", *(f"  {cause}" for cause in _blockers(found))] if found.status else []
    try:
        _write(spec, "\n".join(lines), tried, pinned, chosen)
    finally:
        print(printable("\n".join(lines)), *([verdict_text(tried[chosen], spec.verbose)] if chosen else []), sep="\n\n")
    return HOLDS if chosen else worst(list(tried.values()))


def _blockers(verdict: Verdict) -> list[str]:
    found = (f"{each.kind} {each.name}: {each.sentence}" for each in findings_of(verdict) if each.blocks)
    return [*found, *verdict.reasons]


def _pinned(options: Options) -> tuple[Path, Spec, list[Site]]:
    """The sites are those that hold the pin, if pins.toml does not."""
    path, bare = find_pins(options.pins), as_given(options, {}, accepting=True)
    file = load_pins(path, bare.device.name)
    pin = file.pins.get(LLAMA.name) if path != resources.PINS or path == user_path("pins.toml") else None
    sites = (
        []
        if pin and not options.pinned_in
        else pins_in_place(options, file, bare.folder, bare.device.name).get(LLAMA.name, [])
    )
    if not (pin := sites[0].pin if sites else pin):
        raise BadInput("no pin of llama.cpp was found here, so there is none to move; `pinproof init` writes one")
    spec = with_its_deployment(as_given(options, {LLAMA.name: pin}, accepting=True), options, discover=True)
    return path, replace(spec, sources=(*(f"{site.place} pins {site.brief}" for site in sites), *spec.sources)), sites


def _as_it_would_be_pinned(pin: Pin, edits: list[Edit]) -> Pin:
    """An image or an archive stays one."""
    if edits and edits[0].site.form in (Form.IMAGE, Form.RELEASE) and edits[0].site.pin:
        return parse_pin(edits[0].applied_to(str(edits[0].site.pin)))
    return pin


def _newer(spec: Spec, values: argparse.Namespace, has_sites: bool, is_safe: Callable[[Pin], bool]) -> Iterator[Pin]:
    pinned = spec.pins[LLAMA.name]
    if has_sites and (found := pinned.stand_in(spec.device.name, spec.runtime, insist=True)):
        pinned = found.pin
    stable = stable_after(pinned)
    newer = [] if isinstance(pinned, StablePin) and stable else pinned.later(spec.device.name, values.releases)
    if not (stable or newer):
        raise CannotVerify(f"no published build is newer than {pinned}, so there is nothing to verify")
    say(f"trying at most {(tries := values.tries or TRIES)} of {plural(len({*stable, *newer}), 'newer build')}")
    return in_turn(stable, newer, tries, is_safe)


def _edit_pin(path: Path, spec: Spec, pin: Pin, checksum: str) -> None:
    """Only that line changes. A checksum in it becomes the new build's."""
    document = tomlkit.parse(read_text(path))
    table = document[spec.device.name] if LLAMA.name in document.get(spec.device.name, {}) else document
    assert isinstance(table, dict)
    holder, key = (table[LLAMA.name], "pin") if isinstance(table[LLAMA.name], dict) else (table, LLAMA.name)
    prefix = re.match(r"[bB](?=\d)", str(holder[key])) if str(pin).isdigit() else None
    holder[key] = f"{prefix.group() if prefix else ''}{pin}"
    if key == "pin" and "sha256" in holder:
        holder["sha256"] = checksum
    write_text(path, with_line_ends_of(path, tomlkit.dumps(document)))


def _write(spec: Spec, summary: str, tried: dict[Pin, Verdict], pinned: Pin, chosen: Pin | None) -> None:
    """The reports are of the build that was chosen, or else of the newest."""
    shown, files = tried[chosen] if chosen else next(iter(tried.values())), spec.reports
    write_reports(shown := concluded(shown, spec), replace(files, json=None))
    if files.markdown and (page := user_path(files.markdown)).is_file():
        publish_text(page, f"{code_block(summary[:4000])}\n\n{page.read_text(encoding='utf-8')}")
    if files.json:
        red = {pin: each for pin, each in tried.items() if each.status}
        blocked = [
            {"pin": str(pin), "exit_status": each.status, "causes": _blockers(each)} for pin, each in red.items()
        ]
        outcome = {"from": str(pinned), "to": chosen and str(chosen), "blocked": blocked, "diff": to_json(shown)}
        status = HOLDS if chosen else worst(list(tried.values()))
        publish_json(user_path(files.json), header("bump") | outcome | {"exit_status": status})
