"""Where the suites, fixtures and Dockerfiles are: in the wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent.parent
SUITES = ROOT / "suites"
GRAMMARS = ROOT / "fixtures" / "grammars"
GOLDENS = ROOT / "fixtures" / "traces"
KNOWN_FAILURES = ROOT / "fixtures" / "known-failures.toml"
# A folder with many defects of its own keeps them in known-failures-FOLDER.toml.
KNOWN_LISTS = (KNOWN_FAILURES, *sorted(KNOWN_FAILURES.parent.glob("known-failures-*.toml")))
DOCKERFILES = ROOT / "docker"
PINS = ROOT / "pins.toml"
SUBJECTS = PACKAGE / "subjects"

PROMISES = ("grammar", "cache", "mtp", "rollback", "fail_closed")
_FOUND = sorted({path.parent.name for path in SUITES.glob("*/test_*.py")})
FOLDERS = (*PROMISES, *(name for name in _FOUND if name not in PROMISES))
CUSTOM = "custom"  # the folder that a user's own checks count under


def names_family(name: str) -> bool:
    """Whether a shipped specification is of this architecture, which the gguf package may not know yet."""
    return any(
        path.stem.partition("+")[0] == name for path in (ROOT / "fixtures" / "architectures" / "specs").iterdir()
    )
