"""Compilers and CMake."""

import os
import re
import shlex
import shutil
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pinproof.builds import vulkan
from pinproof.builds.devices import CUDA, DEVICES, VULKAN
from pinproof.errors import CannotVerify
from pinproof.system import reaper
from pinproof.system.progress import Ticker

_COMPILERS = {
    "CC": ("cc", "C compiler", "install one (apt install build-essential)"),
    "CXX": ("c++", "C++ compiler", "install one (apt install build-essential)"),
    "CUDACXX": ("nvcc", "CUDA compiler", "install the CUDA toolkit"),
}


class ToolFailed(CannotVerify):
    """A build tool ran and reported an error."""


def compiler(variable: str) -> list[str]:
    default, title, remedy = _COMPILERS[variable]
    command = shlex.split(os.environ.get(variable, "")) or [default]
    if command == ["nvcc"] and not shutil.which("nvcc"):  # the toolkit's installer does not put it on the PATH
        command = [shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME') or '/usr/local/cuda'}/bin") or "nvcc"]
    if not shutil.which(command[0]):
        raise CannotVerify(f"no {title}: {command[0]} was not found; {remedy} or set {variable}")
    return command


def run_tool(
    job: str, argv: Sequence[object], cwd: Path, environment: Mapping[str, str] | None = None, *, long: bool = False
) -> None:
    """A `long` job runs at low priority, so that checks on other targets go on meanwhile."""
    ticker = Ticker(job)
    errors: list[str] = []
    tail: deque[str] = deque(maxlen=12)
    process = reaper.spawn(
        ["nice", "-n", "19", *argv] if long and shutil.which("nice") else argv,
        cwd=cwd,
        env={**os.environ, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if long:
        with suppress(OSError):  # desktop kernels weigh whole sessions, and then nice alone does nothing
            Path(f"/proc/{process.pid}/autogroup").write_text("19")
    try:
        with process.stdout or open(os.devnull) as output:
            for line in output:
                tail.append(line.rstrip()[:240])
                if re.search(r"\berror\b:|undefined reference|No space left", line):
                    errors.append(tail[-1])
                if step := re.match(r"\[(\d+)/(\d+)\]", line):
                    ticker.update(f"{step[1]}/{step[2]}", int(step[1]), int(step[2]))
        status = process.wait()
    finally:
        reaper.stop(process)
        ticker.close()
    if status:
        raise ToolFailed("\n  ".join([f"{job} failed (exit {status}):", *(errors[:6] or tail)]))


def cmake_options(device: str) -> list[str]:
    """Portable rather than native, as published builds are: a cache or a Docker host may have another CPU."""
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=OFF", "-DLLAMA_CURL=OFF", "-DLLAMA_BUILD_TESTS=OFF"]
    options += DEVICES[device].cmake_options
    if DEVICES[device] is CUDA:
        options += [f"-DCMAKE_CUDA_ARCHITECTURES={os.environ.get('CUDAARCHS', 'native')}"]
    if DEVICES[device].backend == VULKAN.backend:
        options += vulkan.sdk_options()
    return options + shlex.split(os.environ.get("PINPROOF_CMAKE_ARGS", ""))


def cmake_build(job: str, source: Path, folder: Path, options: Sequence[str], targets: Sequence[str]) -> None:
    import cmake
    import ninja

    own = [each.compiler for each in DEVICES.values() if each.compiler and set(each.cmake_options) <= set(options)]
    for variable in ["CC", "CXX"]:
        compiler(variable)
    program = Path(cmake.CMAKE_BIN_DIR) / "cmake"
    beside = Path(ninja.__file__).parent.parent / "bin" / "ninja"  # in a bundle, where the package does not look
    builder = beside if beside.is_file() else Path(ninja.BIN_DIR, "ninja")
    generator = ["-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={builder}"]
    # Upstream uses ccache when it is installed; these let it share objects between versions.
    variables = {"CCACHE_BASEDIR": str(source), "CCACHE_NOHASHDIR": "1"}
    # The Vulkan back end configures a project of its own, which looks for ninja there.
    variables["PATH"] = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{builder.parent}"
    variables |= {variable: shlex.join(compiler(variable)) for variable in own}
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    run_tool(f"configuring {job}", [program, "-S", source, "-B", folder, *generator, *options], source, variables)
    run_tool(
        f"building {job}", [program, "--build", folder, "-j", jobs, "--target", *targets], source, variables, long=True
    )
