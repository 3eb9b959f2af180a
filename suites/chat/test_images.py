"""An image goes through a tiny projector into the attention probe."""

import pytest

from pinproof.checks import expect
from pinproof.checks.chat import ROUTE, user
from pinproof.checks.judges import step_gap
from pinproof.checks.probes import image_url, probe_projector
from pinproof.checks.replies import reading
from pinproof.errors import NATS

pytestmark = [pytest.mark.needs("probe", "launch"), pytest.mark.concerns("images")]


@pytest.fixture
def seeing(engine):
    projector = probe_projector()
    return engine.server(
        "attention", flags=("--mmproj", str(projector), "--chat-template", "chatml"), files=(projector,)
    )


def look(server, image, cache):
    """The logprobs of the first token after a question on an image, and how many tokens were evaluated."""
    parts = [{"type": "image_url", "image_url": {"url": image_url(image)}}, {"type": "text", "text": "What?"}]
    options = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 20, "cache_prompt": cache}
    reply = server.endpoint.post(ROUTE, {"messages": [user(parts)], **options})
    with reading(reply):
        candidates = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        assert reply["choices"][0]["message"]["content"], "the reply is empty"
        return {entry["id"]: entry["logprob"] for entry in candidates}, reply["timings"]["prompt_n"]


def gap(one, other):
    return step_gap(one, other, among=len(other))


def test_image_reaches_the_model(seeing):
    """The same image gives the same prediction, and a different image gives a different one."""
    first, again, other = (look(seeing, image, cache=False)[0] for image in (1, 1, 2))

    expect(
        gap(first, again) <= seeing.tolerance,
        f"one image gives logprobs {gap(first, again):.3f} nats apart",
        "logprobs-differ",
        gap(first, again),
        NATS,
    )
    assert gap(first, other) > 2 * seeing.tolerance, "two images give the same prediction"


def test_cache_does_not_take_one_image_for_another(seeing):
    """The cache reuses an image that is sent again, but never for a different image of the same size."""
    (cold, _), (first, whole) = (look(seeing, image, cache=False) for image in (2, 1))
    assert gap(cold, first) > 2 * seeing.tolerance, "two images give the same prediction"
    assert (evaluated := look(seeing, 1, cache=True)[1]) < whole / 2, (
        f"{evaluated} of {whole} tokens are evaluated again"
    )

    warm, _ = look(seeing, 2, cache=True)

    expect(
        gap(warm, cold) <= seeing.tolerance,
        f"after another image, logprobs are {gap(warm, cold):.3f} nats off",
        "logprobs-differ",
        gap(warm, cold),
        NATS,
    )
