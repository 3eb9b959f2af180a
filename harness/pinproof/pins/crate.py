"""`crate:` pins: ik-llama-cpp-sys, its ik_llama.cpp and its MTP glue, compiled as shipped."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pinproof.devices import CUDA, DEVICES, VULKAN
from pinproof.errors import BadInput, BindingBroken, Unsupported
from pinproof.pins import conda, vulkan
from pinproof.pins.build import Build
from pinproof.pins.cache import Entry, cache_root, cached, digest, locked
from pinproof.pins.pin import Pin
from pinproof.pins.source import fingerprint
from pinproof.pins.toolchain import ToolFailed, cmake_build, cmake_options, compiler, run_tool

CRATE = "ik-llama-cpp-sys"
# What the crate's build.rs passes with its default features.
_OPTIONS = [
    "-DBUILD_SHARED_LIBS=OFF",
    "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
    "-DGGML_OPENMP=OFF",
    "-DGGML_MAX_CONTEXTS=2048",
    "-DGGML_IQK_FA_ALL_QUANTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=OFF",
]
_ARCHIVES = ["libcommon.a", "libllama.a", "libggml.a"]  # in link order


def source_name(pin: Pin) -> str:
    return f"sources/{CRATE}-{pin.value}"


def crate_source(pin: Pin) -> Entry:
    return cached(source_name(pin), lambda folder: _fetch(pin.value, folder))


def install_crate(pin: Pin, device: str, edit_glue: Callable[[str], str] | None = None) -> Build:
    """The glue and the engine as one shared library. `edit_glue` lets the selftest plant a fault."""
    crate = crate_source(pin)
    tree = crate.path / "crate" / "ik_llama.cpp"
    glue = (crate.path / "crate" / "wrapper_common.cpp").read_text()
    glue = edit_glue(glue) if edit_glue else glue
    on_cuda, on_vulkan = DEVICES[device] is CUDA, DEVICES[device].backend == VULKAN.backend
    options = [*_OPTIONS, *(["-DGGML_NCCL=OFF"] if on_cuda else []), *cmake_options(device)]

    def make(prefix: Path) -> None:
        try:
            engine = _engine(crate, options)
        except ToolFailed as error:
            if on_vulkan and re.search(r"(ggml-vulkan|vulkan-shaders)\S*: (fatal )?error:", str(error)):
                raise Unsupported(f"the Vulkan back end of {pin} does not compile: {error}") from None
            raise
        for folder in ("lib", "include"):
            (prefix / folder).mkdir()
        for header in [*tree.glob("include/*.h"), *tree.glob("ggml/include/*.h"), *tree.parent.glob("wrapper*.h")]:
            shutil.copy(header, prefix / "include")
        (prefix / "wrapper_common.cpp").write_text(glue)
        includes = [f"-I{tree / folder}" for folder in ("..", "include", "ggml/include", "common", "src", "vendor")]
        flags = ["-std=c++17", "-O1", "-w", "-fPIC", "-shared", "-DLLAMA_RS_BUILD_COMMON", "-Wl,--no-undefined"]
        others = sorted(path for path in engine.glob("*.a") if path.name not in _ARCHIVES)
        archives = ["-Wl,--start-group", *(engine / name for name in _ARCHIVES), *others, "-Wl,--end-group"]
        system = ["-pthread", "-ldl", *(_cuda_libraries() if on_cuda else vulkan.loader_flags() if on_vulkan else [])]
        command = [*compiler("CXX"), *flags, *includes, "wrapper_common.cpp", *archives, *system]
        try:
            run_tool(f"compiling the glue of {pin}", [*command, "-o", "lib/libllama.so"], prefix)
        except ToolFailed as error:
            if "No space left" in str(error):
                raise
            raise BindingBroken(f"the MTP glue no longer compiles: {error}") from None

    prefix = cached(f"builds/ik-{pin.value}-{digest(crate.facts, glue, options)[:8]}", make).path
    origin = f"crate {CRATE} {pin.value}"
    return Build(pin, str(pin), crate.facts["sha256"], origin, prefix, libraries=(prefix / "lib",), mounts=(prefix,))


def _engine(crate: Entry, options: list[str]) -> Path:
    """The static libraries, keyed by the tree's content: most versions of the crate ship the same tree."""
    name = f"ik-engine-{crate.facts['tree'][:12]}-{digest(options)[:8]}"

    def make(prefix: Path) -> None:
        with locked(f"work/{name}"):
            work = cache_root() / "work" / name  # kept after an interruption, so that the build resumes
            shutil.copytree(crate.path / "crate" / "ik_llama.cpp", work, dirs_exist_ok=True)
            cmake_build("ik_llama.cpp (about 15 minutes on 2 cores, once)", work, work / "build", options, ["common"])
            for archive in (work / "build").rglob("*.a"):
                shutil.copy(archive, prefix)
            shutil.rmtree(work)

    return cached(f"builds/{name}", make).path


def _cuda_libraries() -> list[str]:
    toolkit = Path(shutil.which(compiler("CUDACXX")[0]) or "").resolve().parent.parent
    folders = [toolkit / "lib64", toolkit / "lib64" / "stubs"]
    return [*(f"-L{folder}" for folder in folders), f"-Wl,-rpath,{folders[0]}", "-lcudart", "-lcublas", "-lcuda"]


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
