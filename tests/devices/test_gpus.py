"""What can be shown of the CUDA lane with no GPU."""

import os

import pytest

from pinproof.config.options import Options
from pinproof.config.resolve import resolve
from pinproof.errors import CannotVerify
from pinproof.models.probes.named import probe
from pinproof.servers.runtime import gpu
from pinproof.servers.runtime.container import device_requests
from pinproof.servers.targets.host import Host

ON_GPU = "load_tensors: offloaded 3/3 layers to GPU\nload_tensors:  CUDA0 model buffer size = 3.2 MiB"


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    rows = "".join(f"echo '{i}, GPU-{i}abc, H100, 570.1, 81559 MiB, 345 MHz, 1980 MHz, 2619 MHz'\n" for i in (0, 1))
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + rows)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_device_request_has_a_count_or_ids():
    assert device_requests(None) == []
    (every,), (some,) = device_requests(()), device_requests(("1",))
    assert (every["Count"], every["DeviceIDs"], every["Capabilities"]) == (-1, [], [["gpu"]])
    assert (some["Count"], some["DeviceIDs"]) == (0, ["1"])


def test_workers_take_the_gpus_in_turn(two_gpus):
    gpus = gpu.describe_gpus()
    assert (gpus[0]["driver_version"], gpus[0]["clocks.max.sm"]) == ("570.1", "1980 MHz")
    assert [gpu.assign(gpus, worker) for worker in range(3)] == [("GPU-0abc",), ("GPU-1abc",), ("GPU-0abc",)]


def test_visible_devices_are_honoured(two_gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [each["uuid"] for each in gpu.describe_gpus()] == ["GPU-1abc"]
    assert gpu.assign(gpu.describe_gpus(), None) == gpu.assign(gpu.describe_gpus(), 2) == ("1",)
    for value in ("", "-1", "7"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        with pytest.raises(CannotVerify, match="CUDA_VISIBLE_DEVICES"):
            gpu.describe_gpus()


@pytest.mark.parametrize("log", ["", ON_GPU.replace("3/3", "0/3"), ON_GPU.replace("CUDA0", "CUDA_Host")])
def test_offload_must_show_in_the_log(log):
    gpu.require_offload(ON_GPU, "llama")
    with pytest.raises(CannotVerify, match="fell back to the CPU"):
        gpu.require_offload(log, "llama")


def test_as_many_layers_must_be_offloaded_as_were_asked_for():
    one = ON_GPU.replace("3/3", "1/3")
    gpu.require_offload(ON_GPU, "llama", layers=gpu.layers_asked(["-ngl", "99"]))
    gpu.require_offload(one, "llama", layers=gpu.layers_asked(["-ngl", "99", "-ngl", "1"]))
    with pytest.raises(CannotVerify, match="offloaded 1 of 3 layers"):
        gpu.require_offload(one, "llama", layers=gpu.layers_asked(["-ngl", "99"]))


@pytest.mark.parametrize(("llama", "waits"), [("pypi:llama-cpp-python==0.3.38", False), ("release:11541", True)])
def test_deadline_allows_for_the_drivers_compiler_only_where_it_has_work(two_gpus, llama, waits):
    host = Host(resolve(Options(llama=llama, device="cuda", runtime="process")))

    assert (host.timeout(probe("attention")) > 60) == waits
