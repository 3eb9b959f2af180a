"""Your launch line starts, and serves what it is for."""

import pytest

from pinproof.checks import assert_noise_is_explained

pytestmark = [pytest.mark.option("server_args"), pytest.mark.needs("launch")]


@pytest.mark.companion
def test_line_starts(deployment):
    """The server starts under your launch line, answers a request, and wants its API key if it has one."""
    server = deployment.started()

    deployment.require_answer(server)
    deployment.require_key(server)


def test_line_keeps_its_meaning(deployment, evidence):
    """The context, slots, sampler defaults and chat prompt that the line comes to; `diff` holds NEW's to OLD's."""
    deployment.require_answer(deployment.server)
    evidence["meaning"] = meaning = deployment.meaning()

    for name, given in deployment.stated().items():
        assert meaning.get(name) == pytest.approx(given), (
            f"the line sets {name} to {given}, but it is {meaning.get(name)}"
        )


@pytest.mark.needs("line-generates")
def test_noise_is_what_the_precision_explains(deployment):
    """Under your line, tokens decoded one by one and in a batch get the same logprobs, but for rounding."""
    assert_noise_is_explained(deployment.noise())
