"""What a server is given to reach a device, on stand-ins for /dev and for the drivers."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from pinproof.builds.devices import CPU, CUDA, LAVAPIPE, VULKAN
from pinproof.config.known_failures import KnownFailure
from pinproof.errors import CannotVerify
from pinproof.results.report.terminal import verdict_text
from pinproof.servers.runtime import gpu, vulkan
from pinproof.servers.runtime.access import Access, claim
from pinproof.servers.runtime.container import device_requests, user_for
from pinproof.servers.runtime.instance import Command, engine_is_remote
from pinproof.servers.targets.host import cpu_features_in
from support import check, report, verdict

SERVER = Command(("llama-server",))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine(nodes, drivers)` is a host with those device files and Vulkan drivers."""
    for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PINPROOF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(vulkan, "DEVICE_FOLDER", tmp_path)
    monkeypatch.setattr(vulkan, "MANIFEST_FOLDERS", [tmp_path])
    (tmp_path / "dri").mkdir()
    (tmp_path / "broken.json").write_text("{")

    def make(nodes, drivers):
        for node in nodes:
            (tmp_path / node).touch()
        for name in drivers:
            (tmp_path / name).write_bytes(b"\x7fELF\x01" if "i686" in name else b"\x7fELF\x02")
            described = {"ICD": {"library_path": f"./{name}", "api_version": "1.4.0"}}
            (tmp_path / f"{name}.json").write_text(json.dumps(described))

    return make


def offered(command):
    names = command.environment["VK_DRIVER_FILES"].split(":")
    return [json.loads(Path(name).read_text())["ICD"]["library_path"] for name in names]


@pytest.mark.parametrize(
    ("nodes", "drivers", "cause"),
    [
        ([], ["libvulkan_radeon.so"], "neither /dev/dri"),
        (["dri/renderD128"], ["libvulkan_lvp.so", "libvulkan_radeon_i686.so"], "no Vulkan driver"),
        (["dri/renderD128"], ["libGLX_nvidia.so.0"], "no Vulkan driver"),
    ],
)
def test_vulkan_needs_a_gpu_and_its_driver(machine, nodes, drivers, cause):
    machine(nodes, drivers)
    with pytest.raises(CannotVerify, match=f"{cause}.*--device lavapipe"):
        claim(VULKAN)


def test_mesa_gets_its_nodes_and_no_software_driver(machine, tmp_path):
    machine(["dri/renderD128", "dri/card0"], ["libvulkan_lvp.so", "libvulkan_radeon.so"])

    command = claim(VULKAN).granted(SERVER)

    assert offered(command) == [str(tmp_path / "libvulkan_radeon.so")]
    assert (command.device_files.nodes, command.gpus, command.offloads) == ((tmp_path / "dri/renderD128",), None, True)


def test_nvidia_gets_a_request_with_graphics(machine):
    machine(["nvidiactl"], ["libGLX_nvidia.so.0"])

    command = claim(VULKAN).granted(SERVER)

    assert offered(command) == ["libGLX_nvidia.so.0"]
    assert "graphics" in device_requests(command.gpus, command.device_files.graphics)[0]["Capabilities"][0]


def test_a_server_on_the_cpu_keeps_the_driver_and_sees_no_gpu(monkeypatch):
    monkeypatch.setenv("GGML_CUDA_DISABLE_GRAPHS", "1")
    command = Access(CUDA, gpus=("1",)).granted(SERVER, hidden=True)

    assert (command.gpus, command.offloads, command.environment["CUDA_VISIBLE_DEVICES"]) == (("1",), False, "-1")
    assert command.environment["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"
    assert "GGML_CUDA_DISABLE_GRAPHS" in command.shown
    assert claim(CPU).granted(SERVER) == SERVER


def test_software_device_is_no_gpu():
    log = (
        "using device Vulkan0 (llvmpipe (LLVM 23.1.1, 256 bits)) (unknown id) - 23000 MiB free\n"
        "offloaded 3/3 layers to GPU\nVulkan0 model buffer size = 3.2 MiB"
    )
    gpu.require_offload(log, "llama", LAVAPIPE)
    assert gpu.devices_in(log) == ["llvmpipe (LLVM 23.1.1, 256 bits)"]
    with pytest.raises(CannotVerify, match="which is no GPU"):
        gpu.require_offload(log, "llama", VULKAN)
    with pytest.raises(CannotVerify, match="fell back to the CPU"):
        gpu.require_offload(log.replace("Vulkan0 model", "Vulkan_Host model"), "llama", LAVAPIPE)


@pytest.mark.parametrize(
    ("listed", "covered"),
    [("vulkan", {"vulkan", "lavapipe"}), ("lavapipe", {"lavapipe"}), ("cpu", {"cpu"}), ("cuda", {"cuda"})],
)
def test_known_failure_of_vulkan_covers_lavapipe_alone(listed, covered):
    entry = KnownFailure(checks="*", builds="1", reason="why", device=listed)
    assert {each for each in ("cpu", "cuda", "vulkan", "lavapipe") if entry.is_for("1", each)} == covered


@pytest.mark.parametrize(("address", "remote"), [("ssh://gpu-host", True), ("unix:///run/user/1/docker.sock", False)])
def test_docker_context_says_where_the_engine_is(tmp_path, monkeypatch, address, remote):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT", "PINPROOF_DOCKER_REMOTE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert not engine_is_remote()
    meta = tmp_path / "contexts" / "meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    (meta / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": address}}}))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')

    assert engine_is_remote() is remote


def test_under_root_a_private_model_is_read_as_its_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 0)
    model = tmp_path / "model.gguf"
    model.touch()
    model.chmod(0o644)
    assert user_for((model,)) == (65534, 65534)
    model.chmod(0o600)
    assert user_for((model,)) == (model.stat().st_uid, model.stat().st_gid)


def test_diff_warns_of_other_cpu_features():
    def side(line):
        features = cpu_features_in(f"load\nsystem_info: n_threads = 1 (n_threads_batch = 1) / 2 | CPU : {line} |\n")
        return report(
            check("a"), targets=[{"name": "llama", "pin": "1", "runtime": "process", "cpu_features": features}]
        )

    plain, wide = side("SSE3 = 1 | AVX2 = 0"), side("SSE3 = 1 | AVX2 = 1")

    assert "AVX2 on NEW only" in verdict_text(verdict(wide, plain))
    assert "CPU features" not in verdict_text(verdict(wide, wide))
