"""The servers of probes share a container, and each still has its own log, death and removal."""

from contextlib import ExitStack, closing

import httpx
import pytest

from pinproof.checks.families.serving import serve
from pinproof.config.options import Options
from pinproof.config.resolve import resolve
from pinproof.models.families.spec import spec_named
from pinproof.models.families.tiny import tiny_model
from pinproof.servers.runtime import shared
from pinproof.servers.runtime.instance import HOST, PORT, Command, StartFailed
from pinproof.servers.runtime.launcher import Launcher
from pinproof.servers.targets.resources import Resources
from pinproof.system.cache import cache_root
from pinproof.system.reaper import RUN_ID, RUN_LABEL


@pytest.fixture
def start(build):
    launcher = Launcher("docker")
    with ExitStack() as stack:
        stack.callback(launcher.close)

        def start_one(name, *flags):
            path = tiny_model(spec_named(name)).path
            argv = (str(build.server), "-m", str(path), "--host", HOST, "--port", PORT, "-t", "1", "-c", "256", *flags)
            command = Command(argv, (*build.mounts, path), build.libraries, among=cache_root() / "models")
            instance = launcher.serve(command, name, 120)
            stack.callback(instance.remove)
            return instance

        start_one.close = launcher.close
        yield start_one


@pytest.fixture
def ours(docker_client):
    return lambda: docker_client.api.containers(all=True, filters={"label": f"{RUN_LABEL}={RUN_ID}"})


def test_servers_share_an_unprivileged_container_and_die_alone(start, ours, docker_client):
    one, other = start("llama"), start("qwen3")
    with pytest.raises(StartFailed, match=r"exit code 1 [\s\S]*--no-such-flag"):
        start("llama", "--no-such-flag")
    (container,) = ours()
    host = docker_client.api.inspect_container(container["Id"])["HostConfig"]
    assert (host["CapDrop"], host["ReadonlyRootfs"]) == (["ALL"], True)
    assert {port["HostIp"] for ports in host["PortBindings"].values() for port in ports} == {"127.0.0.1"}
    assert "tiny-llama.gguf" in one.log() and "tiny-llama.gguf" not in other.log()

    one.kill()

    assert (one.wait_for_exit(30), other.exit_code()) == (137, None)
    one.remove()
    other.remove()
    start("llama").remove()
    assert [each["Id"] for each in ours()] == [container["Id"]]
    start.close()
    assert not ours()


def test_port_serves_one_model_after_another(start, ours, monkeypatch):
    monkeypatch.setattr(shared, "_FIRST_PORTS", 2)
    urls = set()

    for name in ["llama", "qwen3", "gemma3"] * 2:
        urls.add((server := start(name)).url)
        assert f"tiny-{name}.gguf" in httpx.get(f"{server.url}/props", trust_env=False).json()["model_path"]
        server.remove()

    assert len(urls) == 2 and len(ours()) == 1


def test_full_container_is_followed_by_another_and_its_end_is_a_death(start, ours, docker_client, monkeypatch):
    monkeypatch.setattr(shared, "_SEATS", 1)
    first = start("llama")
    (container,) = ours()
    second = start("llama")

    docker_client.api.kill(container["Id"])

    assert (first.wait_for_exit(30), second.exit_code()) == (137, None)


def test_families_of_a_run_share_one_container_with_a_memory_limit(ours, docker_client):
    with closing(Resources(resolve(Options(llama="9222", runtime="docker")))) as run:
        for name in ("llama", "qwen3", "gemma3"):
            serve(run.targets["llama"], spec_named(name))

        (container,) = ours()
        assert docker_client.api.inspect_container(container["Id"])["HostConfig"]["Memory"] == 12 << 30
    assert not ours()
