"""The last verdict given in a folder, so that `pinproof accept` needs no new run."""

from contextlib import suppress
from pathlib import Path

from pinproof.errors import PinproofError
from pinproof.results.findings import findings_of
from pinproof.results.report.documents import to_json
from pinproof.results.verdict import Verdict
from pinproof.system.cache import cache_root, digest
from pinproof.system.outlet import publish_json

KNOWN_FILE = "known_file"


def path_of_last_run() -> Path:
    return cache_root() / "results" / f"last-{digest(str(Path.cwd().resolve()))[:24]}" / "verdict.json"


def remember(verdict: Verdict, known_file: Path) -> None:
    """A run with nothing to accept leaves nothing, and takes away what an earlier one left."""
    with suppress(PinproofError, OSError):  # a full cache must not cost the verdict
        path_of_last_run().unlink(missing_ok=True)
        if findings_of(verdict):
            publish_json(path_of_last_run(), to_json(verdict) | {KNOWN_FILE: str(known_file.absolute())})
