from contextlib import ExitStack

import hypothesis
import pytest

from pinproof.servers.relay import Relay

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A command that a test starts is no worker, and pytest-benchmark would switch itself off in it.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PINPROOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def serve():
    """`serve(behaviour)` is the URL of a fake server."""
    with ExitStack() as stack:

        def start(behaviour):
            relay = Relay(behaviour)
            stack.callback(relay.close)
            return relay.url

        yield start
