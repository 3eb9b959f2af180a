"""Files of variables. A repository often holds only an example, which each machine copies and fills in."""

import re
from pathlib import Path

_EXAMPLES = (".example", ".sample", ".template", ".dist")
_ENV_FILE = re.compile(r"(^|/)(\.env\.[\w.-]+|[^/]*\.env)$")


def or_its_example(path: Path) -> Path:
    """The path itself if neither is there."""
    return next(filter(Path.is_file, (Path(f"{path}{ending}") for ending in ("", *_EXAMPLES))), path)


def real_name(name: str) -> str:
    """That of the file which an example is copied to."""
    return next((name.removesuffix(ending) for ending in _EXAMPLES if name.endswith(ending)), name)


def is_env_file(name: str) -> bool:
    return "env" in name and bool(_ENV_FILE.search(real_name(name)))
