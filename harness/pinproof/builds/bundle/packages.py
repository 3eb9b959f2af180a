"""pinproof and the Python packages that it needs, as files to import from."""

import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from pinproof.builds.sdists import pip_command
from pinproof.errors import CannotVerify
from pinproof.system import resources
from pinproof.system.cache import Entry, cached, digest
from pinproof.system.progress import say

_LEFT_AT_HOME = ("py-rattler", "kingfisher")  # one needs a network, and the other is large and only records
# Half of the download, and never run.
_UNUSED = ("cmake/data/bin/c[pt]*", "cmake/data/doc", "cmake/data/share/*/Help", "numpy/**/tests", "hf_xet*")
_GLIBC_MINORS = (28, 27, 26, 24, 17)  # pip matches a wheel's tag exactly


def packages(python: str, machine: str) -> Entry:
    """The wheels for that Python, unpacked, in the versions that are installed here."""
    needs = [each for each in metadata.requires("pinproof") or () if "extra ==" not in each]
    needs = [each for each in needs if not each.startswith(_LEFT_AT_HOME)]
    versions = {_normal(each.name): each.version for each in reversed(list(metadata.distributions())) if each.name}
    held = sorted(f"{name}=={version}" for name, version in versions.items())
    platforms = [*(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS), "manylinux2014", "manylinux1"]

    def make(folder: Path) -> None:
        say(f"downloading the Python packages for Python {python} on {machine}")
        (limits := folder / "versions.txt").write_text("\n".join(held))
        command = [*pip_command(), "install", "--quiet", "--no-input", "--no-compile", "--only-binary=:all:"]
        command += ["--python-version", python, *(f"--platform={each}_{machine}" for each in platforms)]
        done = subprocess.run([*command, "--target", folder, "-c", limits, *needs], capture_output=True, text=True)
        if done.returncode:
            cause = next(iter(re.findall(r"^ERROR: (.*)", done.stderr, re.M)), done.stderr.strip()[-300:])
            raise CannotVerify(f"pip cannot fetch the packages for Python {python} on {machine}: {cause[:300]}")
        scripts = [path for path in folder.glob("bin/*") if path.name != "ninja"]  # they name this machine's Python
        for path in [limits, *scripts, *(found for pattern in _UNUSED for found in folder.glob(pattern))]:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    return cached(f"bundles/packages-{python}-{digest(needs, held, machine, _UNUSED)[:12]}", make)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def own_files() -> dict[str, Path]:
    """pinproof as its wheel lays it out, whether this is one or a checkout."""
    data = (resources.SUITES, resources.ROOT / "fixtures", resources.DOCKERFILES)
    folders = {"pinproof": resources.PACKAGE} | {f"pinproof/_data/{each.name}": each for each in data}
    files = {
        f"{name}/{path.relative_to(folder)}": path
        for name, folder in folders.items()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    installed = metadata.distribution("pinproof")

    def describe(folder: Path) -> None:
        needs = "".join(f"Requires-Dist: {each}\n" for each in installed.requires or ())
        (folder / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: pinproof\nVersion: {installed.version}\n{needs}"
        )

    about = cached(f"bundles/metadata-{digest(installed.version, installed.requires)[:12]}", describe).path
    return files | {
        "pinproof/_data/pins.toml": resources.PINS,
        f"pinproof-{installed.version}.dist-info/METADATA": about / "METADATA",
    }


def program() -> dict[str, str]:
    """The modules that Python runs straight from the bundle."""
    names = (
        "__init__.py",
        "errors.py",
        "builds/__init__.py",
        *(f"builds/bundle/{each}.py" for each in ("__init__", "archive", "start")),
    )
    modules = {f"pinproof/{name}": (resources.PACKAGE / name).read_text(encoding="utf-8") for name in names}
    return modules | {"__main__.py": "from pinproof.builds.bundle.start import main\n\nraise SystemExit(main())\n"}
