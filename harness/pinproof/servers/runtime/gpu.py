"""Which GPUs there are, which one a worker gets, and proof that an engine uses it."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from itertools import pairwise

from pinproof.builds.devices import CUDA, Device
from pinproof.errors import CannotVerify
from pinproof.servers.runtime.docker_host import engine_is_remote

_FIELDS = ("index", "uuid", "name", "driver_version", "memory.total", "clocks.sm", "clocks.max.sm", "clocks.mem")


def describe_gpus() -> list[dict[str, str]]:
    """The GPUs that this run may use, as nvidia-smi reports them now."""
    query = ["nvidia-smi", f"--query-gpu={','.join(_FIELDS)}", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=30)
    except FileNotFoundError:
        raise CannotVerify(
            "--device cuda needs an NVIDIA GPU, but there is no driver: nvidia-smi was not found"
        ) from None
    except subprocess.TimeoutExpired:
        raise CannotVerify("--device cuda needs an NVIDIA GPU, but nvidia-smi does not answer") from None
    rows = [dict(zip(_FIELDS, line.split(", "), strict=False)) for line in done.stdout.splitlines() if ", " in line]
    if done.returncode or not rows:
        said = (done.stdout + done.stderr).strip() or "nothing"
        raise CannotVerify(f"--device cuda needs an NVIDIA GPU, but nvidia-smi says: {said}")
    wanted = visible_devices()
    if not wanted or any(name.startswith("MIG-") for name in wanted):
        return rows
    chosen = [row for name in wanted for row in rows if name == row["index"] or row["uuid"].startswith(name)]
    if len(chosen) != len(wanted):
        raise CannotVerify(f"CUDA_VISIBLE_DEVICES={','.join(wanted)} names a GPU that nvidia-smi does not list")
    return chosen


def visible_devices() -> tuple[str, ...]:
    """CUDA_VISIBLE_DEVICES; empty when it is not set."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = tuple(name.strip() for name in (value or "").split(",") if name.strip())
    if value is not None and (not names or names[0].startswith("-")):
        raise CannotVerify(f"--device cuda needs an NVIDIA GPU, but CUDA_VISIBLE_DEVICES={value!r} hides them all")
    return names


def assign(gpus: list[dict[str, str]], worker: int | None) -> tuple[str, ...]:
    """pytest-xdist workers take the GPUs in turn; a single run gets all that are visible."""
    names = visible_devices()
    if worker is None:
        return names
    names = names or tuple(gpu["uuid"] for gpu in gpus)
    return (names[worker % len(names)],) if names else ()


def offloaded_layers(log: str) -> tuple[int, int]:
    """How many, and of how many."""
    found = re.search(r"offloaded (\d+)/(\d+) layers to GPU", log)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def devices_in(log: str) -> list[str]:
    """The devices that a server says it uses, in its driver's words."""
    return list(dict.fromkeys(re.findall(r"using device [A-Za-z]+\d+ \((.+?)\)(?: \([^()]*\))? - \d+ MiB", log)))


def layers_asked(argv: Sequence[str]) -> int:
    asked = [value for flag, value in pairwise(argv) if flag in ("-ngl", "--gpu-layers", "--n-gpu-layers")]
    return int(asked[-1]) if asked and asked[-1].isdigit() else 1


def require_offload(log: str, name: str, device: Device = CUDA, layers: int = 1) -> None:
    """Some builds say "offloaded 3/3 layers" with no device at all, so weights must also sit in a device's buffer."""
    if not (offloaded_layers(log)[0] and re.search(rf"{device.backend}(\d+|_Split) +(model )?buffer size", log)):
        cause = re.search(
            r".*(failed to initialize CUDA|No devices found|no usable GPU|without support for GPU).*", log
        )
        said = cause.group().strip() if cause else f"its log shows no layers in a {device.backend} buffer"
        raise CannotVerify(f"{name} fell back to the CPU: {said}")
    if (found := offloaded_layers(log))[0] < min(layers, found[1]):
        raise CannotVerify(f"{name} fell back to the CPU in part: it has offloaded {found[0]} of {found[1]} layers")
    if not device.in_software and (emulated := re.search(r"(Vulkan\d+ \(|vulkan: \d+ = )(llvmpipe|SwiftShader)", log)):
        raise CannotVerify(f"{name} runs on {emulated[2]}, which is no GPU; --device lavapipe is the lane for that")


if __name__ == "__main__":  # `tox -e gpu` runs this before it installs anything, so it needs the standard library only
    try:
        if not engine_is_remote():
            print("\n".join(f"GPU {gpu['index']}: {gpu['name']}" for gpu in describe_gpus()))
    except CannotVerify as missing:
        print(f"pinproof: {missing}", file=sys.stderr)
        sys.exit(missing.exit_status)
