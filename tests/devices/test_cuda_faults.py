"""The CUDA half of the device faults, between a program and a stand-in for the runtime."""

import os
import subprocess
import sys

import pytest

from pinproof.servers.faults import device
from pinproof.servers.faults.device import DeviceFault

RUNTIME = """
int cudaMalloc(void **memory, unsigned long size) { *memory = (void *)size; return 0; }
int cudaMemcpyAsync(int *to, const int *from, unsigned long size, int kind, void *stream) { *to = *from; return 0; }
int cudaStreamSynchronize(void *stream) { return 0; }
"""
# Like a ggml back end, it is a plug-in: the runtime's symbols are not global.
PLUG_IN = """
int cudaMalloc(void **, unsigned long), cudaMemcpyAsync(int *, const int *, unsigned long, int, void *);
int cudaStreamSynchronize(void *);
int allocate(void) { void *memory; return cudaMalloc(&memory, 1); }
int compute(int value) {
    int result = 0, error = cudaMemcpyAsync(&result, &value, 4, 2, 0) ?: cudaStreamSynchronize(0);
    return error ? -error : result;
}
"""
PROGRAM = """
import ctypes, os, signal, sys, threading
engine = ctypes.CDLL("./plug-in.so")
if "PINPROOF_FAULT_AT_LOAD" in os.environ:
    sys.exit(print(engine.allocate()))
signal.raise_signal(signal.SIGUSR1)
print(*(engine.compute(value) for value in (1, 2, 3, 4)))
signal.raise_signal(signal.SIGUSR2)
if os.environ["PINPROOF_FAULT"] == "hang":
    results = []
    worker = threading.Thread(target=lambda: results.extend(engine.compute(value) for value in (5, 6, 7)))
    worker.start()
    worker.join(0.3)
    print("hangs" if worker.is_alive() else "went on")
    while worker.is_alive():
        signal.raise_signal(signal.SIGUSR1)
        worker.join(0.1)
    print(*results)
else:
    print(*(engine.compute(value) for value in (5, 6, 7)))
    signal.raise_signal(signal.SIGUSR1)
print(engine.compute(8))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "versions").write_text("libcudart.so.12 { global: *; };")
    versioned = ["-Wl,-soname,libcudart.so.12", "-Wl,--version-script=versions"]
    for name, source, flags in (
        ("libcudart.so.12", RUNTIME, versioned),
        ("plug-in.so", PLUG_IN, ["-xnone", "libcudart.so.12", f"-Wl,-rpath,{tmp_path}"]),
    ):
        command = ["cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", name]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    def output(fault, at_load=False, **more):
        variables = os.environ | device.variables(fault, at_load) | more
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        assert "device fault: struck" in done.stderr, done.stderr
        return done.stdout.splitlines()

    return output


def test_lost_device_stays_lost(run):
    assert run(DeviceFault.LOST) == ["1 2 3 4", "5 -700 -700", "-700"]


def test_memory_comes_back(run):
    assert run(DeviceFault.ALLOCATION) == ["1 2 3 4", "5 -2 -2", "8"]
    assert run(DeviceFault.ALLOCATION, at_load=True) == ["2"]


def test_hang_lasts_until_the_driver_gives_up(run):
    assert run(DeviceFault.HANG) == ["1 2 3 4", "hangs", "5 -702 -702", "-702"]


def test_swallowed_error_leaves_a_result_that_was_not_computed(run):
    assert run(DeviceFault.LOST, PINPROOF_FAULT_SWALLOWED="1") == ["1 2 3 4", "5 6 0", "0"]
