"""What a server is given so that it computes on the run's device."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.builds import vulkan as packages
from pinproof.builds.devices import CUDA, Device
from pinproof.config.written import may_be_shown
from pinproof.errors import CannotVerify
from pinproof.servers.runtime import gpu, vulkan
from pinproof.servers.runtime.instance import HIDE_GPUS, Command, DeviceFiles
from pinproof.system.cache import cache_root


@dataclass(frozen=True)
class Access:
    device: Device
    gpus: tuple[str, ...] | None = None  # NVIDIA's, as in a Command
    files: DeviceFiles = field(default_factory=DeviceFiles)
    mounts: tuple[Path, ...] = ()
    libraries: tuple[Path, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # which a reproduction needs too
    facts: tuple[Mapping[str, str], ...] = ()

    def granted(self, command: Command, *, hidden: bool = False) -> Command:
        """With `hidden`, the server sees no device. It keeps the driver, without which it may not even load."""
        if not self.device.is_gpu:
            return command
        users = {name: value for name, value in os.environ.items() if name.startswith("GGML_")}
        shown = {**self.variables, **users, **(HIDE_GPUS if hidden else {})}
        # An image brings its own drivers, for its own C runtime.
        brings_drivers = command.image and not self.device.in_software
        shown = {name: value for name, value in shown.items() if not (brings_drivers and name == "VK_DRIVER_FILES")}
        # Docker and nvidia-smi number GPUs by their place on the bus, and CUDA by their speed.
        environment = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **shown, **command.environment}
        return replace(
            command,
            mounts=(*command.mounts, *self.mounts),
            libraries=(*command.libraries, *self.libraries),
            environment=environment,
            shown=(*command.shown, *shown),
            stand_ins={
                f"{name}={value}": f'{name}="${name}"' for name, value in users.items() if not may_be_shown(name, value)
            },
            gpus=self.gpus,
            device_files=replace(self.files, drivers=()) if brings_drivers else self.files,
            offloads=not hidden,
        )


def claim(device: Device, remote: bool = False, worker: int | None = None) -> Access:
    """Raises if the device is not there. `remote` says that it is on another machine, with the Docker engine."""
    if not device.is_gpu:
        return Access(device)
    files = DeviceFiles(kernel_cache=cache_root() / "kernels" / device.name)
    if device.backend == CUDA.backend:
        facts = [] if remote else gpu.describe_gpus()
        return Access(device, gpu.assign(facts, worker), files, facts=tuple(facts))
    if device.in_software:
        return _lavapipe(device, files)
    if remote:
        raise CannotVerify("--device vulkan needs a Docker engine on this machine, whose drivers its containers get")
    drivers = vulkan.hardware_drivers()
    manifests, nvidia = vulkan.manifests_of(drivers), any(each.is_nvidias for each in drivers)
    return Access(
        device,
        gpus=gpu.visible_devices() if nvidia else None,
        files=replace(
            files, nodes=vulkan.render_nodes(), drivers=tuple(each.library for each in drivers), graphics=True
        ),
        mounts=(manifests,),
        variables={"VK_DRIVER_FILES": ":".join(map(str, sorted(manifests.glob("[0-9]*.json"))))},
    )


def _lavapipe(device: Device, files: DeviceFiles) -> Access:
    installed = packages.lavapipe()
    return Access(
        device,
        files=files,
        mounts=(installed.path,),
        libraries=(installed.path / "lib",),  # it needs a newer C++ runtime than a build compiled here would load
        variables={
            "VK_DRIVER_FILES": str(next(installed.path.glob("share/vulkan/icd.d/lvp_icd*.json"))),
            "GGML_VK_VISIBLE_DEVICES": "0",  # ggml passes over a software device unless it is named
            "GGML_VK_DISABLE_COOPMAT": "1",  # they spoil every large batch here; one check switches them on
        },
        facts=({"name": "lavapipe", "driver_version": installed.facts["mesa-lavapipe"]["file"], "software": "yes"},),
    )
