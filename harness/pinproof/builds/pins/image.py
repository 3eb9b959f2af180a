"""Image pins: a Docker image that holds llama-server."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pinproof.builds import registry, tags
from pinproof.builds.devices import CPU, DEVICES
from pinproof.builds.pin import IK_LLAMA_CPP, LLAMA_CPP, Build, Pin, StandIn
from pinproof.builds.pins.number import NumberPin
from pinproof.builds.pins.stable import StablePin

# The images that hold upstream's own builds, in any registry. llama-swap's are made from them.
_UPSTREAMS = re.compile(r"(.*/)?((ggml-org|ggerganov)/llama\.cpp|mostlygeek/llama-swap)[:@]")
_WITH_A_REGISTRY = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?(/[\w.-]+)+(:[\w.-]+|(:[\w.-]+)?@sha256:[0-9a-f]{64})")
_BACKENDS = {
    "cuda": "CUDA",
    "vulkan": "Vulkan",
    "rocm": "ROCm",
    "intel": "SYCL",
    "musa": "MUSA",
    "openvino": "OpenVINO",
}
_VERSION_LABEL = "org.opencontainers.image.version"


@dataclass(frozen=True)
class ImagePin(Pin):
    prefix, spelling, targets, is_image = "image", "image:REF", (LLAMA_CPP, IK_LLAMA_CPP), True

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self | None:
        return cls(value) if re.fullmatch(r"\S+", value) else None

    @classmethod
    def recognise(cls, text: str) -> Self | None:
        return cls(text) if _WITH_A_REGISTRY.fullmatch(text) else None

    def fetch(self, device: str) -> Build:
        # These hold several programs, and their entry point is another.
        has_more = re.search(r"llama[.-]cpp:(\w+-)?(full|swap)\b|/llama-swap[:@]", self.value)
        entry_point = "/app/llama-server" if has_more else ""
        return Build(self, identity=str(self), origin="image", entry_point=entry_point, number=self.number)

    def install(self, device: str = "cpu") -> Build:
        """Only a Docker engine knows its checksum, so the target that runs it verifies it."""
        return self.fetch(device)

    @property
    def tag(self) -> str:
        return self.value.partition("@")[0].rpartition("/")[2].partition(":")[2]

    @property
    def number(self) -> int | None:
        found = _UPSTREAMS.match(self.value) and re.search(r"(?<![^-])b(\d{3,9})\b(?![a-f])", self.tag)
        return int(found[1]) if found else None

    def stand_in(self, device: str, runtime: str, insist: bool = False) -> StandIn | None:
        if not _UPSTREAMS.match(self.value):
            return None
        backend = next((name for word, name in _BACKENDS.items() if word in self.tag), "")
        fits = backend == DEVICES[device].backend and not self.tag.startswith("light")
        if fits and not insist and runtime != "process" and registry.labels_of(self.value) is not None:
            return None
        if not (pin := self._same_build(device, runtime)):
            return None
        if backend and backend != DEVICES[device].backend:
            place = "the CPU" if device == CPU.name else device
            return StandIn(pin, f"your image's {backend} kernels; this run used the same build on {place}")
        return StandIn(pin, "your image's own binaries; this run used another package of the same build")

    def _same_build(self, device: str, runtime: str) -> Pin | None:
        """A digest alone has its number in a label."""
        cuda = "13" if "cuda13" in self.tag and DEVICES[device].backend == "CUDA" else ""
        if self.number:
            return NumberPin(str(self.number), cuda=cuda)
        labels = {} if re.search(tags.STABLE, self.tag) or runtime == "process" else registry.labels_of(self.value)
        version = (labels or {}).get(_VERSION_LABEL, self.tag) if "llama-swap" not in self.value else ""
        if found := re.search(r"\bb(\d{3,9})\b", version):
            return NumberPin(found[1], cuda=cuda)
        return StablePin(found.group()) if (found := re.search(tags.STABLE, version)) else None
