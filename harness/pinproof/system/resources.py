"""Where the suites, fixtures and Dockerfiles are: in the wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent.parent
SUITES = ROOT / "suites"
GRAMMARS = ROOT / "fixtures" / "grammars"
GOLDENS = ROOT / "fixtures" / "traces"
DEFECTS = ROOT / "fixtures" / "defects"
CLIENT_FAULTS = ROOT / "fixtures" / "client_faults.toml"
OBSERVATIONS = ROOT / "fixtures" / "observations.toml"
FAMILIES = ROOT / "fixtures" / "architectures"
SURFACE = ROOT / "fixtures" / "surface"
DOCKERFILES = ROOT / "docker"
PINS = ROOT / "pins.toml"
SUBJECTS = PACKAGE / "subjects"

PROMISES = ("grammar", "cache", "mtp", "rollback", "fail_closed")
_FOUND = sorted({path.parent.name for path in SUITES.glob("*/test_*.py")})
FOLDERS = (*PROMISES, *(name for name in _FOUND if name not in PROMISES))
GENERATING = ("explore", "router")  # the folders whose checks are made of cases
NOT_CHECKS = (".git", ".tox", ".nox", ".pinproof", "node_modules", "__pycache__")  # in a folder of a user's checks
CUSTOM = "custom"  # the folder that a user's own checks count under


def names_family(name: str) -> bool:
    """Whether a shipped specification is of this architecture, which the gguf package may not know yet."""
    return any(path.stem.partition("+")[0] == name for path in (FAMILIES / "specs").iterdir())
