"""Files of variables. A repository often holds only an example, which each machine copies and fills in."""

import posixpath
import re
from pathlib import Path

_EXAMPLES = ("example", "sample", "template", "dist")
_EXAMPLE = re.compile(rf"(.+)[._-](?:{'|'.join(_EXAMPLES)})|\.?(?:{'|'.join(_EXAMPLES)})(\.env)")
_ENV_FILE = re.compile(r"(^|/)(\.env[._-][\w.-]+|[^/]*\.env)$")


def with_examples(name: str) -> list[str]:
    """The name, and then those that its example may have."""
    folder, own = posixpath.split(name)
    forms = [f"{own}{mark}\0" for mark in ".-_"] + (["env.\0", "\0.env", ".\0.env"] if own == ".env" else [])
    return [name, *(posixpath.join(folder, form.replace("\0", word)) for form in forms for word in _EXAMPLES)]


def or_its_example(path: Path) -> Path:
    """The path itself if neither is there."""
    return next(filter(Path.is_file, map(Path, with_examples(str(path)))), path)


def real_name(name: str) -> str:
    """That of the file which an example is copied to. Any other name stays as it is."""
    folder, own = posixpath.split(name)
    if not ("env" in own and (found := _EXAMPLE.fullmatch(own))):
        return name
    return posixpath.join(folder, ".env" if found[1] == "env" else found[1] or found[2])


def is_env_file(name: str) -> bool:
    return "env" in name and bool(_ENV_FILE.search(real_name(name)))
