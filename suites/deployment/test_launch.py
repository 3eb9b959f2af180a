"""Your launch line starts, and serves what it is for."""

import pytest

from pinproof.checks import assert_noise_is_explained, engaged, expect

pytestmark = [pytest.mark.option("server_args"), pytest.mark.needs("launch")]


@pytest.mark.companion
def test_line_starts(deployment):
    """The server starts under your launch line, answers a request, and requires its API key if it has one."""
    server = deployment.started()

    deployment.require_answer(server)
    deployment.require_key(server)


@pytest.mark.companion
@pytest.mark.exercises("the answers under your launch line")
def test_line_gives_its_answers(deployment, evidence):
    """Your model answers under your launch line, and in a diff it gives the same answers as on the old build."""
    found = deployment.answers()

    engaged(any(found.logprobs) or found.vectors, "no reply came with logprobs")
    evidence.update(logprobs=found.logprobs, vectors=found.vectors, meaning=found.meaning)


def test_line_keeps_its_meaning(deployment, evidence):
    """In a diff, your launch line keeps its context, slots, sampler defaults and chat prompt."""
    deployment.require_answer(deployment.server)

    evidence["meaning"] = deployment.meaning()


@pytest.mark.needs("line-generates", "line-samples")
def test_line_sets_what_it_says(deployment):
    """Each sampler default that your launch line gives is the one that the server uses."""
    deployment.require_answer(deployment.server)
    used, given = deployment.settings_in_use(), deployment.line.sampler_defaults

    told = "; ".join(
        f"{name} to {value:g}, but it is {used[name]:g}"
        for name, value in given.items()
        if name in used and used[name] != pytest.approx(value)
    )

    expect(not told, f"the line sets {told}", f"flag-ignored: {told}")
    if hidden := [name for name in given if name not in used]:
        pytest.skip(f"this build's replies do not say which {', '.join(hidden)} they used")


@pytest.mark.needs("line-generates")
def test_noise_is_what_the_precision_explains(deployment):
    """Under your launch line, tokens get the same logprobs one by one as in a batch, apart from rounding."""
    assert_noise_is_explained(deployment.noise())
