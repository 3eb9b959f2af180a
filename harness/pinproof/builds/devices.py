"""What engines compute on. All that differs between devices is a field here."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Device:
    name: str
    backend: str = ""  # ggml's name for it, as in "CUDA0" and "Vulkan0"
    is_gpu: bool = False
    in_software: bool = False  # a GPU's back end, on a device that the CPU emulates
    package: str = "cpu"  # how the build string of its conda-forge packages begins
    tolerance_factor: float = 1
    compile_seconds: float = 0  # added to deadlines: a driver compiles each kernel when it is first used
    cmake_options: tuple[str, ...] = ()
    compiler: str = ""  # the variable that names its own compiler, if it has one

    @property
    def layers(self) -> str:
        """How many layers to offload."""
        return "99" if self.is_gpu else "0"

    @property
    def names(self) -> set[str]:
        """What a marker or a known failure may call it: lavapipe is a Vulkan device too."""
        return {self.name, self.backend.lower() or self.name}

    def __str__(self) -> str:
        return self.name


CPU = Device("cpu")
CUDA = Device(
    "cuda",
    backend="CUDA",
    is_gpu=True,
    package="cuda",
    tolerance_factor=2,  # not measured on hardware
    compile_seconds=900,  # on an H100, the driver compiles all of an archive's kernels from PTX
    cmake_options=("-DGGML_CUDA=ON",),
    compiler="CUDACXX",
)
VULKAN = Device(
    "vulkan",
    backend="Vulkan",
    is_gpu=True,
    package="cpu",  # from 8224 on, these hold the Vulkan back end too
    tolerance_factor=2,  # not measured on hardware
    compile_seconds=60,
    cmake_options=("-DGGML_VULKAN=ON",),
)
LAVAPIPE = replace(VULKAN, name="lavapipe", in_software=True, tolerance_factor=1, compile_seconds=540)
DEVICES = {device.name: device for device in (CPU, CUDA, VULKAN, LAVAPIPE)}
