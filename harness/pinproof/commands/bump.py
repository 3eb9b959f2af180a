"""`pinproof bump`: moves pins.toml to the newest published build that is safe for this deployment."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import tomlkit

from pinproof import resources
from pinproof.commands.acceptance import write_acceptance
from pinproof.commands.diff import accepted_reason, compare
from pinproof.config import find_pins
from pinproof.errors import HOLDS, BadInput, CannotVerify
from pinproof.files import read_text, user_path, write_json, write_text
from pinproof.kinds import LLAMA
from pinproof.pins.install import check_kind, published_numbers
from pinproof.pins.pin import NUMBERED, Pin, parse_pin
from pinproof.progress import say
from pinproof.report.documents import to_json
from pinproof.report.files import write_reports
from pinproof.report.sections import blockers, verdict_line
from pinproof.report.terminal import diff_text
from pinproof.report.text import code_block, plural, printable
from pinproof.spec import Spec
from pinproof.spec.options import Options
from pinproof.spec.resolve import resolve
from pinproof.verdicts.records import header
from pinproof.verdicts.verdict import Terms, Verdict, worst


def run(values: argparse.Namespace) -> int:
    options, reason = Options.among(vars(values)), accepted_reason(values.accept)
    if (path := find_pins(options.pins)) == resources.PINS and path != user_path("pins.toml"):
        raise BadInput("bump edits pins.toml, and this folder has none; `pinproof init` writes one")
    if reason and not values.to:
        raise BadInput("--accept is for the regressions of one build; name it with --to")
    if reason and values.dry_run:
        raise BadInput("--accept writes known-failures.toml, so it cannot be a --dry-run")
    whole = resolve(options, accepting=True)
    if not (pinned := whole.pins.get(LLAMA.name)):
        raise BadInput(f"{path} has no llama pin to move")
    spec = replace(whole, pins={LLAMA.name: pinned}, named=(LLAMA.name,))
    tried: dict[Pin, Verdict] = {}
    ran = None
    # Faults come and go, so a bad build says nothing of the one before it.
    for pin in [check_kind(LLAMA.name, parse_pin(values.to))] if values.to else _newer(pinned, spec, values.releases):
        say(f"trying {pin}")
        new = replace(spec, pins={LLAMA.name: pin})
        tried[pin] = verdict = compare(
            spec, new, Terms(spec.known), spec, speed=not values.no_speed, reason=reason, ran=ran
        )
        say(verdict_line(verdict))
        ran = verdict.old and verdict.old.but(checks=[check.but(reruns=[]) for check in verdict.old.checks])
        if verdict.status == HOLDS or verdict.new.partial:
            break
    moved = verdict.status == HOLDS
    lines = [
        f"{'would move' if values.dry_run else 'moved'} llama from {pinned} to {pin}"
        if moved
        else f"llama stays at {pinned}"
    ]
    if moved and not values.dry_run:
        # The list first: if that fails, the pin has not moved without it.
        if not reason and (count := write_acceptance(verdict, spec.known, spec.known_file, None)):
            lines.append(f"carried {plural(count, 'known failure')} over in {spec.known_file.name}")
        _edit_pin(path, spec, pin, verdict.new.targets[0].checksum)
    for blocked, found in tried.items():
        lines += [f"{blocked} is blocked by:", *(f"  {cause}" for cause in blockers(found))] if found.status else []
    try:
        _write(spec, "\n".join(lines), tried, pinned, pin if moved else None)
    finally:
        print(printable("\n".join(lines)), *([diff_text(verdict)] if moved else []), sep="\n\n")
    return HOLDS if moved else worst(list(tried.values()))


def _newer(pinned: Pin, spec: Spec, releases: bool) -> list[Pin]:
    if pinned.kind not in NUMBERED:
        raise BadInput(f"{pinned} is not a published build, so none is known to be newer; name one with --to")
    numbers = published_numbers(pinned.kind, spec.device.name, releases)
    if not (newer := sorted((each for each in numbers if each > int(pinned.value)), reverse=True)):
        raise CannotVerify(f"no published build is newer than {pinned}, so there is nothing to verify")
    return [Pin(pinned.kind, str(number)) for number in newer]


def _edit_pin(path: Path, spec: Spec, pin: Pin, checksum: str) -> None:
    """Only that line changes. A checksum in it becomes the new build's."""
    document = tomlkit.parse(read_text(path))
    table = document[spec.device.name] if LLAMA.name in document.get(spec.device.name, {}) else document
    assert isinstance(table, dict)
    holder, key = (table[LLAMA.name], "pin") if isinstance(table[LLAMA.name], dict) else (table, LLAMA.name)
    prefix = re.match("[bB]?", str(holder[key])) if pin.kind == "build" == spec.pins[LLAMA.name].kind else None
    holder[key] = f"{prefix.group() if prefix else ''}{pin}"
    if key == "pin" and "sha256" in holder:
        holder["sha256"] = checksum
    text = tomlkit.dumps(document)
    write_text(path, text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text)


def _write(spec: Spec, summary: str, tried: dict[Pin, Verdict], pinned: Pin, chosen: Pin | None) -> None:
    """The reports are of the build that was chosen, or else of the newest."""
    shown, files = tried[chosen] if chosen else next(iter(tried.values())), spec.reports
    write_reports(shown, replace(files, json=None))
    if files.markdown and (page := user_path(files.markdown)).is_file():
        write_text(page, f"{code_block(summary[:4000])}\n\n{page.read_text(encoding='utf-8')}")
    if files.json:
        blocked = [
            {"pin": str(pin), "exit_status": each.status, "causes": blockers(each)}
            for pin, each in tried.items()
            if each.status
        ]
        outcome = {"from": str(pinned), "to": chosen and str(chosen), "blocked": blocked, "diff": to_json(shown)}
        write_json(
            user_path(files.json),
            header("bump") | outcome | {"exit_status": HOLDS if chosen else worst(list(tried.values()))},
        )
