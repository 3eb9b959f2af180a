"""What real CUDA software shows with no GPU. Above all, a build that sees no device never counts as a GPU run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pinproof.builds import conda, glue
from pinproof.builds.devices import CUDA
from pinproof.builds.pins import parse_pin
from pinproof.builds.toolchain import cmake_build
from pinproof.servers.faults import device
from pinproof.servers.faults.device import DeviceFault
from support import PROCESS, QUICK, load, pinproof

pytestmark = pytest.mark.nightly  # they download 1.5 GB
TOOLKIT = ["cuda-nvcc 12.8.*", "cuda-cudart-dev", "libcublas-dev", "cuda-driver-dev", "cuda-version 12.8.*"]
PLUG_IN = """
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
int allocate(void) { void *memory; return cudaMalloc(&memory, 1); }
int wait_for_it(void) { return cudaStreamSynchronize(0); }
int multiply(void) { cublasHandle_t handle; return cuInit(0) ?: cublasCreate(&handle); }
"""


@pytest.fixture
def toolkit(monkeypatch):
    prefix = conda.environment("tools/cuda-12.8", TOOLKIT).path
    monkeypatch.setenv("CUDACXX", str(prefix / "bin" / "nvcc"))
    monkeypatch.setenv("CUDAARCHS", "80")
    return prefix


@pytest.fixture
def stub_driver(toolkit, tmp_path):
    """Variables under which NVIDIA's stub is the driver. It loads, and has no device."""
    (tmp_path / "libcuda.so.1").symlink_to(next(toolkit.glob("targets/*/lib/stubs/libcuda.so")))
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def checked_on_cuda(**variables):
    # nvidia-smi lists a GPU that the engine cannot have, as when a container is started without it.
    fake = Path("nvidia-smi").resolve()
    fake.write_text("#!/bin/sh\necho '99, GPU-0000, Absent, 580.0, 1 MiB, 1 MHz, 1 MHz, 1 MHz'\n")
    fake.chmod(0o755)
    machine = {"PATH": f"{fake.parent}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "99"}
    options = ["--llama", 7880, "--device", "cuda", *PROCESS, "-k", QUICK, "--json", "report.json"]

    pinproof("check", *options, status=3, **machine, **variables)

    report = load("report.json")
    assert "cuda" in report["targets"][0]["origin"]
    assert {check["outcome"] for check in report["checks"]} == {"error"}
    return report["checks"][0]["message"]


def test_cuda_build_that_serves_from_the_cpu_is_not_verified(stub_driver):
    said = checked_on_cuda(**stub_driver)

    assert "fell back to the CPU" in said and "failed to initialize CUDA" in said


def test_cuda_build_with_no_driver_is_not_verified():
    if (
        subprocess.run(
            [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"], capture_output=True
        ).returncode
        == 0
    ):
        pytest.skip("this machine has a driver")

    assert "libcuda.so.1" in checked_on_cuda()


@pytest.fixture
def plug_in(toolkit):
    """Linked as ik's glue is, with the libraries that pinproof finds in the toolkit."""
    include = next(toolkit.glob("targets/*/include"))
    command = ["cc", "-shared", "-fPIC", f"-I{include}", "-Wl,--no-undefined", "-xc", "-", "-xnone"]
    subprocess.run([*command, *glue.cuda_libraries(), "-o", "plug-in.so"], input=PLUG_IN, text=True, check=True)


@pytest.mark.parametrize(
    ("fault", "call", "status"), [(DeviceFault.ALLOCATION, "allocate", 2), (DeviceFault.LOST, "wait_for_it", 700)]
)
def test_faults_stand_before_the_real_runtime(plug_in, stub_driver, fault, call, status):
    def called(variables):
        program = f"import ctypes; print(ctypes.CDLL('./plug-in.so').{call}())"
        environment = os.environ | stub_driver | variables
        done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
        return int(done.stdout or done.stderr), done.stderr

    runtimes_own, _ = called({})
    passed_on, log = called(device.variables(fault))

    assert passed_on == runtimes_own != status and "device fault: reached" in log
    assert called(device.variables(fault, at_load=True))[0] == status


def test_ik_is_configured_for_cuda_and_a_kernel_compiles(toolkit, tmp_path):
    crate, _ = parse_pin("crate:0.1.7").source()
    tree = shutil.copytree(crate.tree, tmp_path / "ik")
    kernel = "ggml/src/CMakeFiles/ggml.dir/ggml-cuda/scale.cu.o"

    cmake_build("one of ik's kernels", tree, tree / "build", glue.options_for(CUDA), [kernel])

    assert b".nv_fatbin" in (tree / "build" / kernel).read_bytes()
