"""A script for each finding, under the finding's name."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pinproof.config.spec import DEFAULT_ARTIFACTS
from pinproof.errors import PinproofError
from pinproof.results.findings import Finding, findings_of
from pinproof.results.report.script import script
from pinproof.results.verdict import Verdict
from pinproof.system.files import user_path
from pinproof.system.outlet import publish_text


def with_scripts(verdict: Verdict, artifacts: str | None) -> Verdict:
    """Writes them for the findings that block."""
    folder, written = user_path(artifacts) if artifacts else Path(DEFAULT_ARTIFACTS), {}
    for finding in findings_of(verdict):
        if finding.blocks and (body := _body(finding, verdict, folder)):
            with suppress(PinproofError, OSError):  # a folder that cannot be written must not cost the verdict
                publish_text(path := folder / f"{finding.name}.sh", f"#!/bin/sh\n{body}", 0o777)
                written[finding.name] = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
    return replace(verdict, scripts=written)


def _body(finding: Finding, verdict: Verdict, folder: Path) -> str:
    """With llama-server and curl alone where one build shows the fault, and else through pinproof."""
    if finding.case and verdict.old:
        target = finding.case.name.partition(" ")[0]
        pins = [side.target(target).pin or side.title for side in (verdict.old, verdict.new)]
        return f"exec {shlex.join(['pinproof', 'diff', *pins, '--only', 'bench', '-k', finding.case.name])}\n"
    check = finding.rulings[0].check
    if check.artifacts and (saved := Path(check.artifacts, "reproduce.sh")).is_file():
        return f'exec sh "$(dirname "$0")"/{shlex.quote(os.path.relpath(saved, folder))}\n'
    if check.reproduction:
        return script(check.reproduction, check.said)
    return f"{check.replay}\n" if check.replay else ""
