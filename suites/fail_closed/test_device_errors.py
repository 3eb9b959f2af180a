"""The real device is lost, runs out of memory or hangs. Nothing that it did not compute may reach a client."""

from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from pinproof.checks import (
    Crashed,
    Pcb,
    Refused,
    assert_device_error,
    assert_same_answers,
    assert_same_prediction,
    engaged,
)
from pinproof.checks.faults import PROBE, DeviceFault, FailingDevice
from pinproof.checks.judges import DEVICE_ERROR, answer_gap
from pinproof.checks.replies import stream_events, streamed_prediction

pytestmark = [pytest.mark.gpu, pytest.mark.needs("launch", "probe")]
# Of one length, so that they give the device the same work; and different, so that stale logits are wrong ones.
REHEARSAL, PROMPT = "The ferry left a quiet harbour.", "Nobody knew why, or asked then."
LATER = "It was late, and the nets were"
TOKENS = {"prompt": 1, "generation": 24}
WHY = {"type": "noul", "instructions": "Why?"}
QUESTIONS = {"prompt": {"why": WHY}, "jobs": {name: {**WHY, "instructions": f"{name}?"} for name in "abcdef"}}
PROXY_DEADLINE = 10


@pytest.fixture(params=list(DeviceFault), ids=str)
def failing(request):
    with FailingDevice(request.param) as device:
        yield device


@contextmanager
def or_an_error():
    """The block's assertions hold, or else the server reports an error of its own, or dies."""
    try:
        with suppress(Crashed):
            yield
    except Refused as refusal:
        if refusal.status < 500:
            raise


def assert_cold_or_an_error(server, sound, prompt, tokens):
    reference = sound.cold(prompt, tokens)
    with or_an_error():
        assert_same_prediction(server.cold(prompt, tokens), reference=reference)


def assert_nothing_lingers(engine, survivor, sound):
    """The server that met the fault does not answer wrongly afterwards, and a new one gives the cold answer."""
    for prompt in (PROMPT, LATER):  # the first would reuse a cache that was never filled
        reference = sound.cold(prompt, 4)
        with or_an_error():
            assert_same_prediction(survivor.complete(prompt, 4), reference=reference)
    survivor.endpoint.remove()
    assert_same_prediction(engine.server(PROBE, private=True).cold(PROMPT, 4), reference=sound.cold(PROMPT, 4))


def test_server_whose_device_fails_at_load(engine, probe_server, failing):
    """If the device fails while the model loads, the server exits, stays unhealthy or gives only right answers."""
    probe_server.cold(PROMPT, 4)
    server = failing.server(engine, at_load=True)

    if failing.comes_up(server.endpoint):
        assert_cold_or_an_error(server, probe_server, PROMPT, 4)
        failing.require_strike(server.endpoint)


@pytest.mark.parametrize("moment", TOKENS)
def test_server_whose_device_fails_in_a_request(engine, probe_server, failing, moment):
    """If the device fails in a request, the server gives an error or dies, and no later answer is wrong."""
    server, tokens = failing.server(engine), TOKENS[moment]

    with failing.halfway(server.endpoint, lambda: server.cold(REHEARSAL, tokens)):
        assert_cold_or_an_error(server, probe_server, PROMPT, tokens)

    assert_nothing_lingers(engine, server, probe_server)


def test_server_whose_device_fails_in_a_stream(engine, probe_server, failing):
    """If the device fails in a stream, every token sent is right, and a cut stream does not end as a whole one."""
    server, tokens, received = failing.server(engine), TOKENS["generation"], bytearray()
    body = server.request(PROMPT, tokens, stream=True, cache_prompt=False)

    with failing.halfway(server.endpoint, lambda: server.cold(REHEARSAL, tokens)), or_an_error():
        server.endpoint.send("POST", "/completion", body, into=received).accepted()

    events = []
    with suppress(Refused):
        for event in received.split(b"\n\n")[:-1]:
            events += map(server.translated, stream_events(event))
    sent = streamed_prediction(events)
    engaged(sent.tokens, "the device failed before the stream began")
    cold = probe_server.cold(PROMPT, len(sent.tokens))
    assert_same_prediction(replace(sent, prompt_tokens=cold.prompt_tokens), reference=cold)
    assert len(sent.tokens) == tokens or not events[-1].get("stop"), (
        f"the stream ends as if it were whole, after {len(sent.tokens)} of {tokens} tokens"
    )
    assert_nothing_lingers(engine, server, probe_server)


@pytest.mark.parametrize("moment", ["load", *TOKENS])
def test_client_whose_device_fails(engine, llmos, probe_server, failing, moment):
    """If the server's device fails or hangs, the LLMOS client returns a device error by its deadline."""
    options = {"direct": True, "max_retries": 0, "num_predict": TOKENS.get(moment, 1)}
    engaged(llmos(probe_server, **options).step(Pcb(LATER)).result != DEVICE_ERROR, "the client fails with no fault")
    server = failing.server(engine, at_load=moment == "load")

    def step():
        deadline = 1 + 3 * failing.rehearsal_seconds
        hangs = failing.fault is DeviceFault.HANG
        return llmos(server, **options | ({"timeout": deadline} if hangs else {})).step(Pcb(PROMPT))

    if moment == "load":
        failing.comes_up(server.endpoint)
        last = step()
        failing.require_strike(server.endpoint)
    else:
        rehearsal = llmos(server, **options)
        rehearsal.step(Pcb(LATER))  # fills the cache with what the prompts share
        with failing.halfway(server.endpoint, lambda: rehearsal.step(Pcb(REHEARSAL)), recovers=False):
            last = step()

    assert_device_error(last.instruction)


@pytest.mark.parametrize("moment", ["load", *QUESTIONS])
def test_proxy_whose_device_fails(jev, failing, moment):
    """If its device fails or hangs, the jev proxy gives an error or dies in time, and answers as before on restart."""
    asked = QUESTIONS.get(moment, QUESTIONS["prompt"])
    sound = {state: jev.proxy(PROBE).ask(state, asked) for state in (REHEARSAL, PROMPT, LATER)}
    stale, due = ([each["noul"] for each in sound[state].answers.values()] for state in (REHEARSAL, PROMPT))
    gap = max(answer_gap("noul", [stale[-1]], [each]) for each in due)
    engaged(gap > sound[PROMPT].tolerance, "logits left from the rehearsal would pass for the answer")
    hangs = failing.fault is DeviceFault.HANG and moment != "load"
    deadline = PROXY_DEADLINE + jev.host.uncached_compile_seconds
    proxy = failing.proxy(jev, *(["--device-timeout", str(deadline)] if hangs else []), at_load=moment == "load")

    def assert_sound_or_an_error(state):
        with or_an_error():
            assert_same_answers(proxy.ask(state, asked), reference=sound[state], source="on a sound device")

    if moment == "load":
        if failing.comes_up(proxy.endpoint):
            assert_sound_or_an_error(PROMPT)
            failing.require_strike(proxy.endpoint)
        return
    with failing.halfway(proxy.endpoint, lambda: proxy.ask(REHEARSAL, asked), recovers=not hangs):
        proxy.endpoint.timeout = 2 * deadline if hangs else proxy.endpoint.timeout
        assert_sound_or_an_error(PROMPT)

    assert_sound_or_an_error(PROMPT)
    assert_sound_or_an_error(LATER)
    restarted = jev.proxy(PROBE, private=True).ask(PROMPT, asked)
    assert_same_answers(restarted, reference=sound[PROMPT], source="before the restart")
