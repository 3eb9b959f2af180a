"""A real CUDA build that sees no device would serve from the CPU. That must never count as a GPU run."""

import os

from support import PROCESS, QUICK, load, pinproof


def test_cuda_build_with_no_device_is_not_verified(tmp_path):
    # nvidia-smi lists a GPU that the engine cannot have, as when a container is started without it.
    fake = tmp_path / "nvidia-smi"
    fake.write_text("#!/bin/sh\necho '99, GPU-0000, Absent, 580.0, 1 MiB, 1 MHz, 1 MHz, 1 MHz'\n")
    fake.chmod(0o755)
    machine = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "99"}

    options = ["--llama", 7880, "--device", "cuda", *PROCESS, "-k", QUICK, "--json", "report.json"]
    output = pinproof("check", *options, status=3, **machine)

    assert "fell back to the CPU" in output or "libcuda.so" in output
    assert "cuda" in load("report.json")["targets"][0]["origin"]
    assert {check["outcome"] for check in load("report.json")["checks"]} == {"error"}
