"""A server's GPU memory, read from a stand-in for NVIDIA's management library."""

from types import SimpleNamespace

import pynvml
import pytest

from pinproof.servers.runtime.gpu_memory import held_by

# By device: the bytes of each process. The driver gives None where it cannot tell.
RUNNING = [{10: 300, 99: 7000}, {10: 20, 11: 1, 12: None}]


@pytest.fixture
def calls(monkeypatch):
    made = []
    functions = {
        "nvmlInit": lambda: made.append("init"),
        "nvmlShutdown": lambda: made.append("shutdown"),
        "nvmlDeviceGetCount": lambda: len(RUNNING),
        "nvmlDeviceGetHandleByIndex": RUNNING.__getitem__,
        "nvmlDeviceGetComputeRunningProcesses": lambda device: [
            SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in device.items()
        ],
    }
    for name, function in functions.items():
        monkeypatch.setattr(pynvml, name, function)
    return made


def test_memory_is_summed_over_the_servers_processes_and_all_devices(calls):
    assert held_by([10, 11, 12]) == 321
    assert calls == ["init", "shutdown"]


@pytest.mark.parametrize("pids", [[], [5], [12]], ids=["unseen", "unlisted", "untold"])
def test_memory_that_is_not_told_is_unknown_and_not_zero(calls, pids):
    assert held_by(pids) is None


@pytest.mark.parametrize(
    ("failing", "made"), [("nvmlInit", []), ("nvmlDeviceGetComputeRunningProcesses", ["init", "shutdown"])]
)
def test_error_of_the_driver_leaves_the_memory_unknown(calls, monkeypatch, failing, made):
    def fail(*arguments):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, failing, fail)

    assert held_by([10]) is None
    assert calls == made
