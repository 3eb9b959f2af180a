"""Narrow runs on a user's template, model or device that must not be green."""

from pathlib import Path

import pytest

from support import PROCESS, pinproof


def test_template_through_which_no_turn_comes_back_is_not_verified():
    Path("blank.jinja").write_text("{% for message in messages %}{% endfor %}Hello")

    output = pinproof("check", "--llama", 9222, *PROCESS, "--template", "blank.jinja", "-k", "yours", status=3)

    assert "nothing of the round trip of yours.blank was verified" in output


def test_reply_under_another_role_fails(wrapped):
    checks = "test_turn_comes_back and ours.json-calls-answer]"

    assert "role is 'user'" in pinproof("check", "--llama", wrapped("as-the-user"), *PROCESS, "-k", checks, status=1)


def test_model_that_computes_otherwise_on_new_is_a_regression(wrapped):
    options = [*PROCESS, "--model", "twin:attention.gguf", "-k", "computes_the_same"]
    pinproof("model", "attention")
    Path("pinproof-attention.gguf").rename("attention.gguf")

    assert "SAFE" in pinproof("diff", 8646, 9222, *options)
    assert "logprobs on the two builds" in pinproof("diff", 9222, wrapped("other-rope"), *options, status=1)


@pytest.mark.parametrize(
    ("script", "said"),
    [('unset LD_PRELOAD; exec {} "$@"', "no device error can be injected"), ('exec {} "$@" -ngl 1', "1 of 3 layers")],
    ids=["no-fault", "one-layer"],
)
@pytest.mark.nightly  # as processes, the shaders are compiled once more
def test_build_that_avoids_its_device_is_not_verified(build, script, said):
    Path("server").write_text(f"#!/bin/sh\n{script.format(build.server)}\n")
    Path("server").chmod(0o755)
    checks = "test_client_whose_device_fails and hang-load or in_a_request and lost-prompt"

    assert said in pinproof("check", "--llama", "bin:server", "--device", "lavapipe", *PROCESS, "-k", checks, status=3)
