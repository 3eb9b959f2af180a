"""What the Vulkan lanes take from conda-forge: a software device, and the tools that compile a back end."""

import os
import shutil
from pathlib import Path

from pinproof.builds import conda
from pinproof.system.cache import Entry

LAVAPIPE_ENTRY = "tools/lavapipe-26.2"
_LAVAPIPE = "mesa-lavapipe 26.2.*"  # held to one series, since the known failures were observed on it
_SDK = ["shaderc", "libvulkan-headers", "libvulkan-loader", "spirv-headers"]


def lavapipe() -> Entry:
    return conda.environment(LAVAPIPE_ENTRY, [_LAVAPIPE, "libvulkan-loader"])


def _sdk() -> Path | None:
    """A prefix with glslc, the headers and the loader. None where the host has its own."""
    if shutil.which("glslc") and (os.environ.get("VULKAN_SDK") or Path("/usr/include/vulkan/vulkan.hpp").is_file()):
        return None
    return conda.environment("tools/vulkan-sdk", _SDK).path


def sdk_options() -> list[str]:
    if not (prefix := _sdk()):
        return []
    places = {
        "Vulkan_INCLUDE_DIR": "include",
        "Vulkan_LIBRARY": "lib/libvulkan.so",
        "Vulkan_GLSLC_EXECUTABLE": "bin/glslc",
        "SPIRV-Headers_ROOT": ".",
    }
    return [f"-D{name}={prefix / place}" for name, place in places.items()]


def loader_flags() -> list[str]:
    prefix = _sdk()
    return [*([f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"] if prefix else []), "-lvulkan"]
