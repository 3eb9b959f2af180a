"""The client never loses context silently."""

import re

import pytest

from pinproof.checks import Pcb, Unsupported, assert_device_error, engaged
from pinproof.checks.faults import json_response

SHORT = {"num_predict": 2, "max_retries": 0}


@pytest.mark.disruptive
def test_overflow_is_reported_with_its_counts(llmos, server):
    """If a prompt exceeds the context, the LLMOS client returns the server's error or warns of truncation."""
    step = llmos(server, **SHORT).step(Pcb("nets, oil; " * (server.context_size // 2)))

    if "error" not in (reply := step.replies[0]):
        assert "TRUNCATED" in step.output.upper(), "the server cut the prompt, and the client did not warn"
        return
    assert_device_error(step.instruction)
    cause = step.instruction["args"]["error"]
    for key in ("message", "n_prompt_tokens", "n_ctx"):
        assert str(reply["error"].get(key, "")) in cause, f"the error lacks the server's {key}: {cause!r}"


def test_truncation_is_warned_of(llmos, server):
    """If a reply is marked `truncated`, the LLMOS client warns and puts the mark in `last_meta`."""
    rig = llmos(server, **SHORT)
    rig.fault = lambda request: json_response(rig.forward(request).json | {"truncated": True})

    step = rig.step(Pcb("count the nets"))

    assert "TRUNCATED" in step.output.upper(), "the reply is marked truncated, and the client did not warn"
    assert step.meta.get("truncated") is True, f"last_meta does not say truncated: {step.meta}"


def test_context_pressure_is_warned_of(llmos, server):
    """The LLMOS client warns of a prompt that fills over 90% of `num_ctx`, and not of a shorter one."""
    pcb = Pcb("count the nets")
    used = llmos(server, **SHORT).step(pcb).replies[0]["tokens_evaluated"]
    engaged(used < 0.8 * server.context_size, "the client's shortest prompt nearly fills the server's context")

    tight, roomy = (llmos(server, num_ctx=int(used / share), **SHORT).step(pcb).output for share in (0.94, 0.86))

    assert "PRESSURE" in tight.upper(), f"no warning for {used} tokens, which is 94% of num_ctx"
    assert "PRESSURE" not in roomy.upper(), f"a warning at 86% of num_ctx: {roomy}"


def test_smaller_server_context_is_warned_of(llmos, server):
    """The LLMOS client warns if the server's context is smaller than `num_ctx`."""
    if not server.context_size:
        raise Unsupported("the server does not tell its context size")

    step = llmos(server, num_ctx=server.context_size * 4, **SHORT).step(Pcb("count the nets"))

    assert re.search(rf"\b{server.context_size}\b", step.output), "no warning that the server's context is smaller"
