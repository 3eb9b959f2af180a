"""The Python that runs the proxy and the driver: conda-forge's, or on a host that cannot get that, its own."""

import importlib.util
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from pinproof.builds import conda
from pinproof.errors import CannotVerify
from pinproof.system.cache import cached, is_cached

# A bundle leaves these, as a system's Python often has none. cffi keeps to the stable ABI, so any Python loads it.
HEADERS_ENTRY = "tools/python-headers"


@dataclass(frozen=True)
class Interpreter:
    program: Path
    packages: Path  # holds cffi's back end
    headers: Path
    prefix: Path | None = None  # what a container must see; the host's Python cannot run in one


def subject_interpreter() -> Interpreter:
    return packaged_interpreter() if uses_conda() else host_interpreter()


def uses_conda() -> bool:
    return is_cached(conda.PYTHON_ENTRY) or conda.has_client()


def packaged_interpreter() -> Interpreter:
    prefix = conda.subject_python()
    return Interpreter(
        prefix / "bin/python", prefix / "lib/python3.11/site-packages", prefix / "include/python3.11", prefix
    )


def host_interpreter() -> Interpreter:
    backend = importlib.util.find_spec("_cffi_backend")
    if not (backend and backend.origin):
        raise CannotVerify(f"{sys.executable} has no cffi, which the proxy and the driver need")
    return Interpreter(Path(sys.executable), Path(backend.origin).parent, _hosts_headers())


def _hosts_headers() -> Path:
    own = Path(sysconfig.get_path("include"))

    def lost(folder: Path) -> None:
        raise CannotVerify(f"{own} has no Python.h; install python3-dev, or install the bundle again")

    return own if not is_cached(HEADERS_ENTRY) and (own / "Python.h").is_file() else cached(HEADERS_ENTRY, lost).path
