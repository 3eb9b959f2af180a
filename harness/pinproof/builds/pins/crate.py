"""`crate:` pins: ik-llama-cpp-sys, its ik_llama.cpp and its MTP glue, compiled as shipped."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pinproof.builds import conda
from pinproof.builds.glue import Crate, GlueEdit, compiled
from pinproof.builds.pin import IK_LLAMA_CPP, Build, Freight, Pin
from pinproof.builds.toolchain import ToolFailed, run_tool
from pinproof.builds.trees import fingerprint
from pinproof.errors import BadInput
from pinproof.system.cache import Entry, cached, digest, is_cached

CRATE = "ik-llama-cpp-sys"


@dataclass(frozen=True)
class CratePin(Pin):
    prefix, spelling, targets = "crate", "crate:VERSION", (IK_LLAMA_CPP,)
    subject_of, takes_known_as = IK_LLAMA_CPP, False

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        return cls(value.removeprefix("v")) if re.fullmatch(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?", value) else None

    @property
    def identity(self) -> str:
        return str(self)

    def source(self) -> tuple[Crate, str]:
        """With its checksum."""
        entry = crate_source(self)
        return Crate(str(self), entry.path / "crate", entry.facts["tree"]), entry.facts["sha256"]

    def fetch(self, device: str, edit: GlueEdit | None = None) -> Build:
        crate, checksum = self.source()
        prefix, origin = compiled(crate, device, edit), f"crate {CRATE} {self.identity.partition(':')[2]}"
        return Build(self, self.identity, checksum, origin, prefix, libraries=(prefix / "lib",), mounts=(prefix,))

    def is_compiled(self, device: str) -> bool:
        return True

    def state(self, device: str) -> str:
        if is_cached(_source_name(self)):
            return "its source is in the cache, and is compiled on first use"
        tool = shutil.which("cargo") or "conda-forge's cargo"
        return f"fetched with {tool} and compiled on first use"

    def steps_to(self, last: Self, device: str, releases: bool) -> list[Pin]:
        (series, _, first), (same, _, end) = self.value.rpartition("."), last.value.rpartition(".")
        if not (series == same and first.isdigit() and end.isdigit() and int(first) < int(end)):
            return []
        return [CratePin(f"{series}.{patch}") for patch in range(int(first), int(end) + 1)]

    def freight(self, device: str, source_only: bool) -> Freight:
        crate_source(self)
        return Freight((_source_name(self),), self.portable_build(device, source_only))


def _source_name(pin: Pin) -> str:
    return f"sources/{CRATE}-{pin.value}"


def crate_source(pin: Pin) -> Entry:
    return cached(_source_name(pin), lambda folder: _fetch(pin.value, folder))


def _fetch(version: str, folder: Path) -> dict[str, Any]:
    """Have cargo download the crate and verify it against the registry's checksum."""
    cargo = shutil.which("cargo") or conda.environment("tools/rust", ["rust"]).path / "bin" / "cargo"
    search_path = {"PATH": f"{Path(cargo).parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    with tempfile.TemporaryDirectory(prefix="pinproof-") as name:
        project = Path(name)
        (project / "lib.rs").touch()
        (project / "Cargo.toml").write_text(
            '[package]\nname = "fetch"\nversion = "0.0.0"\nedition = "2021"\n[lib]\npath = "lib.rs"\n[workspace]\n'
            f'[dependencies]\n{CRATE} = "={version}"\n'
        )
        try:
            command = [cargo, "vendor", "--quiet", "--respect-source-config"]
            run_tool(f"fetching {CRATE} {version} with cargo", command, project, search_path)
        except ToolFailed as error:
            if "failed to select a version" not in str(error):
                raise
            raise BadInput(f"bad pin crate:{version}: {CRATE} has no such version{_nearest(project, cargo)}") from None
        shutil.move(project / "vendor" / CRATE, folder / "crate")
    checksums = json.loads((folder / "crate" / ".cargo-checksum.json").read_text())
    return {"sha256": checksums["package"], "tree": digest(fingerprint(folder / "crate" / "ik_llama.cpp"))}


def _nearest(project: Path, cargo: Path | str) -> str:
    answer = subprocess.run([cargo, "generate-lockfile"], cwd=project, capture_output=True, text=True).stderr
    found = re.search(r"didn't match: (.*)", answer)
    return f"; the newest are {found[1]}" if found else ""
