import sys
import uuid
from pathlib import Path

import docker
import pytest

from pinproof.builds.pins import parse_pin
from pinproof.models.probes.named import probe
from pinproof.system.reaper import RUN_LABEL


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.engines)


@pytest.fixture(autouse=True)
def own_results(monkeypatch):
    """Results are kept under a key that holds each PINPROOF_ variable, so no test is served those of an earlier run."""
    monkeypatch.setenv("PINPROOF_TEST", uuid.uuid4().hex)


@pytest.fixture(scope="session")
def build():
    return parse_pin("9222").install()


@pytest.fixture(scope="session")
def docker_client():
    return docker.from_env()


@pytest.fixture
def marked_model(tmp_path):
    """A copy of a probe. Its path tells the servers of one test from everything else on the machine."""
    path = Path(tmp_path, "marked.gguf")
    path.write_bytes(probe("attention").path.read_bytes())
    return path


@pytest.fixture
def containers(docker_client):
    """`containers(model)` lists pinproof's containers, running or not, that were given that model."""

    def find(model):
        listed = docker_client.api.containers(all=True, filters={"label": RUN_LABEL})
        return [each["Id"] for each in listed if str(model) in each["Command"]]

    return find


@pytest.fixture
def wrapped(build, tmp_path):
    """`wrapped(fault)` is the pin of a build with one of wrapper.py's faults."""

    def make(fault):
        path = tmp_path / fault
        path.write_text(
            f'#!/bin/sh\nexec {sys.executable} {Path(__file__).with_name("wrapper.py")} {fault} {build.server} "$@"\n'
        )
        path.chmod(0o755)
        return f"bin:{path}"

    return make
