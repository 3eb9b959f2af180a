"""Compiles the crate ik-llama-cpp-sys as it ships: its ik_llama.cpp once, and its glue against that."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pinproof.builds import vulkan
from pinproof.builds.devices import CUDA, DEVICES, VULKAN, Device
from pinproof.builds.toolchain import ToolFailed, cmake_build, cmake_options, compiler, run_tool
from pinproof.errors import BindingBroken, CannotVerify, Unsupported
from pinproof.system.cache import cache_root, cached, digest, locked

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
_NOT_THE_GLUES_FAULT = re.compile(r"No space left|cannot find -l|undefined reference to .(cu|vk)")
GlueEdit = Callable[[str, str], str]  # is given a file's name and text


@dataclass(frozen=True)
class Crate:
    name: str
    folder: Path
    tree_checksum: str

    @property
    def tree(self) -> Path:
        return self.folder / "ik_llama.cpp"

    @property
    def glue(self) -> dict[str, str]:
        """Its sources and headers, by name."""
        paths = (path for ending in ("h", "cpp") for path in sorted(self.folder.glob(f"wrapper*.{ending}")))
        return {path.name: path.read_text(encoding="utf-8") for path in paths}


def options_for(device: Device) -> list[str]:
    return [*_OPTIONS, *(["-DGGML_NCCL=OFF"] if device is CUDA else []), *cmake_options(device.name)]


def compiled(crate: Crate, device: str, edit: GlueEdit | None = None) -> Path:
    """A prefix with the glue and the engine as one shared library. `edit` lets the selftest plant a fault."""
    glue = {name: edit(name, text) if edit else text for name, text in crate.glue.items()}
    on_vulkan, options = DEVICES[device].backend == VULKAN.backend, options_for(DEVICES[device])

    def make(prefix: Path) -> None:
        try:
            engine = _engine(crate, options, DEVICES[device])
        except ToolFailed as error:
            if on_vulkan and re.search(r"(ggml-vulkan|vulkan-shaders)\S*: (fatal )?error:", str(error)):
                raise Unsupported(f"the Vulkan back end of {crate.name} does not compile: {error}") from None
            raise
        for folder in ("lib", "include"):
            (prefix / folder).mkdir()
        for header in [*crate.tree.glob("include/*.h"), *crate.tree.glob("ggml/include/*.h")]:
            shutil.copy(header, prefix / "include")
        for name, text in glue.items():
            (prefix / "include" / name).write_text(text, encoding="utf-8")
        includes = [
            f"-I{crate.tree / folder}" for folder in ("..", "include", "ggml/include", "common", "src", "vendor")
        ]
        flags = ["-std=c++17", "-O0", "-w", "-fPIC", "-shared", "-DLLAMA_RS_BUILD_COMMON", "-Wl,--no-undefined"]
        others = sorted(path for path in engine.glob("*.a") if path.name not in _ARCHIVES)
        archives = ["-Wl,--start-group", *(engine / name for name in _ARCHIVES), *others, "-Wl,--end-group"]
        system = cuda_libraries() if DEVICES[device] is CUDA else vulkan.loader_flags() if on_vulkan else []
        sources = [f"include/{name}" for name in glue if name.endswith(".cpp")]
        command = [*compiler("CXX"), *flags, *includes, *sources, *archives, "-pthread", "-ldl", *system]
        try:
            run_tool(f"compiling the glue of {crate.name}", [*command, "-o", "lib/libllama.so"], prefix)
        except ToolFailed as error:
            if _NOT_THE_GLUES_FAULT.search(str(error)):
                raise
            raise BindingBroken(f"the MTP glue no longer compiles: {error}") from None

    return cached(f"builds/ik-glue-{digest(crate.tree_checksum, glue, options)[:12]}", make).path


def _engine(crate: Crate, options: list[str], device: Device) -> Path:
    """The static libraries, keyed by the tree's content: most versions of the crate ship the same tree."""
    name = f"ik-engine-{crate.tree_checksum[:12]}-{digest(options)[:8]}"
    cost = "with 200 CUDA files, which can take hours on few cores" if device is CUDA else "about 15 minutes on 2 cores"

    def make(prefix: Path) -> None:
        with locked(f"work/{name}"):
            work = cache_root() / "work" / name  # kept after an interruption, so that the build resumes
            shutil.copytree(crate.tree, work, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git", "build"))
            cmake_build(f"ik_llama.cpp ({cost}, once)", work, work / "build", options, ["common"])
            for archive in (work / "build").rglob("*.a"):
                shutil.copy(archive, prefix)
            shutil.rmtree(work)

    return cached(f"builds/{name}", make).path


def cuda_libraries() -> list[str]:
    """NVIDIA's installer, conda and PyPI each lay the toolkit out in their own way."""
    toolkit = Path(shutil.which(compiler("CUDACXX")[0]) or "").resolve().parent.parent
    roots = [toolkit / "lib64", toolkit / "lib", *toolkit.glob("targets/*/lib"), *toolkit.glob("lib/*-linux-gnu")]
    roots += toolkit.parent.glob("*/lib")
    flags = []
    for name in ("cudart", "cublas", "cuda"):
        places = (
            each
            for root in roots
            for folder in (root, root / "stubs")
            for each in sorted(folder.glob(f"lib{name}.so*"))
        )
        if not (found := next(places, None)):
            raise CannotVerify(f"the CUDA toolkit in {toolkit} has no lib{name}.so; install all of it, or set CUDACXX")
        flags += [str(found), *([] if found.parent.name == "stubs" else [f"-Wl,-rpath,{found.parent}"])]
    return flags
