"""`release:` pins and bundles, on a real engine."""

import json
import platform
import signal
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest

from pinproof.builds.bundle.archive import Manifest, PackedPin, write_bundle
from pinproof.servers.relay import Response
from support import DROPPED_GRAMMAR, PROCESS, QUICK, load, outcomes, pinproof, start, wait_for


def test_release_pin_has_its_builds_known_failures(build, serve, own_cache):
    Path("llama-server").write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={build.libraries[0]} exec {build.server} "$@"\n')
    with tarfile.open("a.tar.gz", "w:gz") as members:
        members.add("llama-server")
    upstream = serve(lambda request: Response({}, Path("a.tar.gz").read_bytes()))

    words = ["check", "--llama=release:9222", "-k", f"{DROPPED_GRAMMAR} or ({QUICK})", *PROCESS, "--json=r.json"]
    pinproof(*words, PINPROOF_RELEASES_URL=upstream)

    (target,) = load("r.json")["targets"]
    assert (target["build"], target["listed_as"]) == ("release:9222", "9222")
    assert sorted(outcomes("r.json").values()) == ["known", "passed"]


@pytest.mark.parametrize(("fault", "outcome"), [("older-decisions", "unsupported"), ("abort-on-decisions", "failed")])
def test_only_an_orderly_refusal_of_the_decision_probe_is_unsupported(wrapped, fault, outcome):
    selected = f"(test_native_route_agrees and attention) or ({QUICK})"

    with start("check", "--llama", wrapped(fault), "-k", selected, *PROCESS, "--json=r.json") as run:
        run.communicate()

    (native,) = [each for each in load("r.json")["checks"] if "native" in each["id"]]
    assert native["outcome"] == outcome and "h2o-lightning" in native["message"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_of_a_bundle_carries_on(build, own_cache, ending):
    """The bundle names a build that is here already, so that nothing is packed or compiled."""
    pins = (PackedPin("llama", f"bin:{build.server}"),)
    write_bundle(Path("b.pyz"), Manifest("0", "3.12", platform.machine(), "cpu", True, pins, ()), {}, {})
    words = ["bundle", "--run", "b.pyz", "--only=cache", "-k", "attention and not client", "-n", "0"]

    def saved():
        with suppress(StopIteration):
            return json.loads(next(own_cache.glob("results/*/attempt-*.json")).read_text())["checks"]

    with start(*words) as first:
        early = wait_for(saved, 120)[0]
        first.send_signal(ending)
        first.communicate()
    assert first.returncode in (3, -signal.SIGKILL)

    assert "resuming" in pinproof(*words)
    assert early in load("reports/report.json")["checks"]
    assert list(outcomes("reports/llama.json")) == list(outcomes("reports/report.json"))
    assert sorted(outcomes("reports/report.json")) == sorted(
        line for line in pinproof("check", "--llama", pins[0].pin, *words[3:6], *PROCESS, "--list").splitlines()
    )
    assert not list(own_cache.glob("results/*"))
