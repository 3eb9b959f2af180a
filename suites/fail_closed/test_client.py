"""A device error ends in the terminating RETURN: in time, with its cause, and with nothing made up."""

import json
import socket
import threading

import pytest
from hypothesis import strategies as st

from pinproof.checks import Pcb, as_control, assert_device_error, engaged, given
from pinproof.checks.faults import FAULTS, cut_off, json_response
from pinproof.checks.judges import DEVICE_ERROR

DEADLINE = 0.3
WAITS = ("hung", "dripping_headers", "dripping_body")
GOAL = Pcb("count the nets")
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["error", "timings", "a"]), inner),
    max_leaves=4,
)


@pytest.fixture
def working(llmos, server):
    """Makes a client that has just had a sound step, so that it has figures that could go stale."""

    def make(target=server, **options):
        with as_control():
            target.complete("Hello", 2)
        rig = llmos(target, num_predict=2, **options)
        engaged(rig.step(GOAL).result != DEVICE_ERROR, "the client fails with no fault")
        return rig

    return make


@pytest.fixture
def sound_rig(working):
    return working()


def assert_failed_closed(step):
    assert_device_error(step.instruction)
    assert not any(step.meta.values()), f"last_meta holds figures of a step that did not happen: {step.meta}"


@pytest.mark.parametrize("fault", FAULTS)
def test_broken_reply_ends_the_process(llmos, working, server, fault):
    """On any broken reply, the LLMOS client returns a device error before its deadline, and does not retry."""
    rig = working()
    rig = llmos(server, timeout=DEADLINE) if fault in WAITS else rig
    rig.fault = FAULTS[fault]

    step = rig.step(GOAL)

    engaged(step.requests, "the request never reached the fault")
    assert_failed_closed(step)
    assert len(step.requests) == 1, f"a device error was retried: {len(step.requests)} requests were sent"


@given(10, share=st.floats(0, 1, exclude_max=True))
def test_real_reply_cut_anywhere_ends_the_process(working, share):
    """If the server's reply is cut off after any byte, the LLMOS client returns a device error."""
    rig = working()

    def cut(request):
        body = rig.forward(request).body
        cut_off(body, int(len(body) * share))(request)

    rig.fault = cut

    assert_failed_closed(rig.step(GOAL))


@given(20, body=json_values, status=st.sampled_from([200, 200, 400, 404, 429, 500]))
def test_any_json_without_content_ends_the_process(sound_rig, body, status):
    """If a JSON reply has no usable content, the LLMOS client returns a device error, whatever the status."""
    sound_rig.fault = lambda request: json_response(body, status)

    assert_failed_closed(sound_rig.step(GOAL))


@pytest.mark.usefixtures("sound_rig")
def test_refused_connection_ends_the_process(llmos, server):
    """If nothing listens on the server's port, the LLMOS client returns a device error."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))

        assert_failed_closed(llmos(server, host=f"http://127.0.0.1:{reserved.getsockname()[1]}").step(GOAL))


@pytest.mark.needs("launch")
def test_killed_server_ends_the_process(working, engine):
    """If the server is killed while the LLMOS client waits for it, the client returns a device error."""
    server = engine.server(private=True)
    rig = working(server, direct=True)
    server.endpoint.pause()  # holds the request open, however quick the model is
    killer = threading.Timer(0.2, server.endpoint.kill)
    killer.start()

    step = rig.step(GOAL)

    killer.join()
    assert_failed_closed(step)


@pytest.mark.needs("launch")
def test_paused_server_ends_the_process(llmos, engine):
    """If the server freezes during a request, the LLMOS client returns a device error by its deadline."""
    server = engine.server(private=True)
    engaged(server.complete("Hello", 1).generated, "the server does not answer")
    server.endpoint.pause()

    assert_failed_closed(llmos(server, direct=True, timeout=DEADLINE).step(GOAL))


def test_golden_endings(working, golden):
    """For each fault that shows at once, the LLMOS client returns the instruction that pinproof has stored."""
    rig, trace = working(), {}
    for name in [name for name in FAULTS if name not in WAITS]:
        rig.fault = FAULTS[name]
        step = rig.step(GOAL)
        trace[name] = json.dumps([step.instruction["op"], step.result, sorted(step.instruction["args"])])

    golden("fail-closed-client", trace)
