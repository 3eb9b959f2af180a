"""What a container may do, and the Docker engines that it can run on."""

import os
import socket
import threading
from contextlib import suppress

import pytest

from pinproof.servers.runtime import images
from pinproof.servers.runtime.libraries import host_libraries
from support import QUICK, load, outcomes, pinproof, running


@pytest.mark.parametrize("subject", ["llama", "jev"])
def test_container_is_unprivileged(subject, marked_model, containers, docker_client):
    with running("serve", subject, "--llama", 9222, "--runtime", "docker", "--model", marked_model):
        (found,) = containers(marked_model)
        details = docker_client.api.inspect_container(found)
        users = {row[1] for row in docker_client.api.top(found, "-o pid,uid")["Processes"]}

    host = details["HostConfig"]
    assert users and "0" not in users
    assert (host["CapDrop"], host["CapAdd"], host["Privileged"]) == (["ALL"], None, False)
    assert host["ReadonlyRootfs"] and "no-new-privileges" in host["SecurityOpt"]
    assert str(marked_model) in [mount["Source"] for mount in details["Mounts"]]
    assert not [mount for mount in details["Mounts"] if mount["RW"] or "docker.sock" in mount["Source"]]
    assert [port["HostIp"] for ports in host["PortBindings"].values() for port in ports] == ["127.0.0.1"]
    assert not containers(marked_model)


@pytest.fixture
def docker_over_tcp():
    """The local engine behind a TCP port, as a remote one is reached."""
    path = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")

    def carry(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                far.connect(path)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.nightly
def test_remote_engine_needs_no_mount_and_no_port(docker_over_tcp, marked_model, containers, docker_client):
    options = ["--llama", 9222, "--runtime", "docker", "--model", marked_model]
    with running("serve", "llama", *options, DOCKER_HOST=docker_over_tcp):
        details = docker_client.api.inspect_container(containers(marked_model)[0])
    assert not details["Mounts"] and not details["HostConfig"]["PortBindings"]

    selected = "test_cache_prompt_false_reuses_nothing or test_stream_adds_up or test_usage_adds_up"
    pinproof("check", *options, "-k", selected, "--json", "report.json", DOCKER_HOST=docker_over_tcp)

    assert {check["target"] for check in load("report.json")["checks"]} == {"llama", "jev"}


def test_without_docker_auto_says_that_it_uses_processes(tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}

    assert "as processes" in pinproof("check", "--llama", 9222, "-k", QUICK, "--json", "report.json", **nowhere)
    assert load("report.json")["targets"][0]["runtime"] == "process"
    assert "no Docker engine" in pinproof("check", "--llama", 9222, "--runtime", "docker", status=3, **nowhere)


def test_image_pin_runs_the_entry_point(build, docker_client):
    needed = host_libraries(build.server, build.libraries, build.mounts)
    files = [{str(build.root): build.root}, {f"{build.root}/lib/{name}": path for name, path in needed.items()}]
    base = images.with_files(docker_client, images.engine_image(docker_client), files)
    draft = docker_client.containers.create(base, entrypoint=[str(build.server)])
    image = draft.commit()
    draft.remove()
    try:
        pinproof("check", "--llama", f"image:{image.id}", "-k", QUICK, "--json", "report.json")
    finally:
        docker_client.images.remove(image.id)

    assert set(outcomes("report.json").values()) == {"passed"}
