"""What engines compute on. All that differs between devices is a field here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    name: str
    is_gpu: bool = False
    tolerance_factor: float = 1
    cmake_options: tuple[str, ...] = ()
    compiler: str = ""  # the variable that names its own compiler, if it has one
    archive_label: str = ""  # in the names of upstream's release archives
    archive_glibc: tuple[int, ...] = ()  # the oldest that those archives run on
    runtime_archive: str = ""  # the prefix of a second archive, with the vendor's libraries

    @property
    def layers(self) -> str:
        """How many layers to offload."""
        return "99" if self.is_gpu else "0"

    def __str__(self) -> str:
        return self.name


CPU = Device("cpu")
CUDA = Device(
    "cuda",
    is_gpu=True,
    tolerance_factor=2,  # not measured on hardware
    cmake_options=("-DGGML_CUDA=ON",),
    compiler="CUDACXX",
    archive_label="cuda-12.8-",
    archive_glibc=(2, 39),  # upstream makes them on Ubuntu 24.04
    runtime_archive="cudart-",
)
DEVICES = {device.name: device for device in (CPU, CUDA)}
