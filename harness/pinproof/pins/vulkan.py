"""What the Vulkan lanes take from conda-forge: a software device, and the tools that compile a back end."""

import shutil
from pathlib import Path

from pinproof.pins import conda
from pinproof.pins.cache import Entry

LAVAPIPE_ENTRY = "tools/lavapipe"
_LAVAPIPE = "mesa-lavapipe 26.2.*"  # held to one series, since the known failures were observed on it


def lavapipe() -> Entry:
    return conda.environment(LAVAPIPE_ENTRY, [_LAVAPIPE])


def sdk() -> Path | None:
    """A prefix with glslc, the headers and the loader. None where the host has a glslc, and so an SDK, of its own."""
    if shutil.which("glslc"):
        return None
    return conda.environment(
        "tools/vulkan-sdk", ["shaderc", "libvulkan-headers", "libvulkan-loader", "spirv-headers"]
    ).path
