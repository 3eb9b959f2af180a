"""`pinproof doctor`: what this machine lacks for these pins, and how to get it. Nothing is installed."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pinproof.builds import conda, upstream
from pinproof.builds.devices import CPU, DEVICES, VULKAN, Device
from pinproof.builds.interpreter import host_interpreter, uses_conda
from pinproof.builds.toolchain import compiler
from pinproof.config.pins_file import find_pins, load_pins
from pinproof.config.spec import ReportFiles
from pinproof.errors import HOLDS, UNVERIFIED, CannotVerify, PinproofError
from pinproof.models.own import read_metadata
from pinproof.results.records import header
from pinproof.results.report.files import publish
from pinproof.results.report.terminal import table
from pinproof.servers.runtime import gpu, vulkan
from pinproof.servers.runtime.container import DockerEngine
from pinproof.system.cache import cache_root, is_cached
from pinproof.system.text import printable

_GIGABYTES_NEEDED = 3


def run(values: argparse.Namespace) -> int:
    path = find_pins(values.pins)
    device = DEVICES[values.device or CPU.name]
    file = load_pins(path, device.name)
    has_files = any(pin.has_files for pin in file.pins.values())
    compiles = any(pin.is_compiled(device.name) for pin in file.pins.values())
    # name: (whether a run needs it, the probe)
    needs: dict[str, tuple[bool, Callable[[], str]]] = {
        "system": (True, _system),
        "pins": (True, lambda: str(path)),
        "cache": (True, _cache),
        "docker": (values.runtime == "docker" or any(pin.is_image for pin in file.pins.values()), _docker),
        "C compiler": (has_files, partial(_compiler, "CC")),
        "C++ compiler": (compiles, partial(_compiler, "CXX")),
        "subjects' Python": (has_files, _interpreter),
        "templates": (False, _templates),
        "git": (
            any(pin.needs_git for pin in file.pins.values()),
            partial(_program, "git", "diff --base and src:PATH@REV"),
        ),
        "gpu": (device.is_gpu, lambda: _gpus(device)),
    }
    needs |= (
        {f"{device.name.upper()} compiler": (compiles, partial(_compiler, device.compiler))} if device.compiler else {}
    )
    needs |= {f"{name} {pin}": (True, partial(pin.state, device.name)) for name, pin in file.pins.items()}
    if (model := file.settings.get("model", "hf:")).startswith("/"):
        needs["model"] = (True, lambda: f"{model} ({read_metadata(Path(model)).get('general.architecture')})")
    rows = []
    for name, (needed, probe) in needs.items():
        try:
            rows.append(["ok", name, probe()])
        except PinproofError as error:
            rows.append(["MISSING" if needed else "optional", name, str(error)])
    status = UNVERIFIED if any(row[0] == "MISSING" for row in rows) else HOLDS
    findings = [dict(zip(("state", "name", "detail"), row, strict=True)) for row in rows]
    report = header("doctor") | {"findings": findings, "exit_status": status}
    publish(printable(table(rows)), report, ReportFiles(values.json))
    return status


def _system() -> str:
    if sys.platform != "linux":
        raise CannotVerify("pinproof runs on Linux; use a virtual machine or WSL 2")
    return f"Linux, Python {sys.version.split()[0]}, {len(os.sched_getaffinity(0))} cores"


def _cache() -> str:
    folder = next(each for each in (cache_root(), *cache_root().parents) if each.exists())
    free = shutil.disk_usage(folder).free / 1e9
    if not (folder.is_dir() and os.access(folder, os.W_OK)) or free < _GIGABYTES_NEEDED:
        raise CannotVerify(f"{cache_root()} must be writable and have {_GIGABYTES_NEEDED} GB free; set PINPROOF_CACHE")
    return f"{cache_root()}, {free:.0f} GB free"


def _docker() -> str:
    try:
        return f"engine {DockerEngine().client.version()['Version']}"
    except CannotVerify as error:
        raise CannotVerify(f"{error}; install Docker and join its group, or run the builds as processes") from None


def _compiler(variable: str) -> str:
    return " ".join(compiler(variable))


def _program(name: str, use: str) -> str:
    if not (found := shutil.which(name)):
        raise CannotVerify(f"install {name} for {use}")
    return found


def _interpreter() -> str:
    if uses_conda():
        return "conda-forge's" + (", in the cache" if is_cached(conda.PYTHON_ENTRY) else "")
    return f"{host_interpreter().program}, with --runtime process only"


def _templates() -> str:
    return "in the cache" if is_cached(upstream.ENTRY) else "upstream's will come through pip, or from a bundle"


def _gpus(device: Device) -> str:
    if device.in_software:
        return "none is needed: the software device comes from conda-forge"
    if device.backend == VULKAN.backend:
        return ", ".join(driver.library.name for driver in vulkan.hardware_drivers())
    return ", ".join(each["name"] for each in gpu.describe_gpus())
