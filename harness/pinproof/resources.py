"""Where the suites, fixtures and Dockerfiles are: in the wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent.parent
SUITES = ROOT / "suites"
GRAMMARS = ROOT / "fixtures" / "grammars"
GOLDENS = ROOT / "fixtures" / "traces"
KNOWN_FAILURES = ROOT / "fixtures" / "known-failures.toml"
DOCKERFILES = ROOT / "docker"
PINS = ROOT / "pins.toml"
SUBJECTS = PACKAGE / "subjects"
