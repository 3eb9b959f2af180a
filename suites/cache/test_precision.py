"""A user's model has no golden: it is held to its precision, since its tolerance comes from noise, and to OLD."""

import pytest

from pinproof.checks import assert_noise_is_explained, assert_same_prediction, engaged

TEXTS = [
    "The harbour was quiet that morning, and the ferry to the islands left before dawn, while seven old sailors",
    "def total(prices):\n    result = 0\n    for price in prices:\n        result += price\n    return",
]


@pytest.mark.companion
@pytest.mark.models()
def test_noise_is_what_the_precision_explains(engine, model):
    """Tokens get the same logprobs one by one as in a batch, apart from the rounding of the model's precision."""
    assert_noise_is_explained(engine.noise())


@pytest.mark.needs("token-ids")
@pytest.mark.models()
def test_model_computes_the_same(engine, model, evidence):
    """A prompt gives the same logprobs each time, and in a diff it gives those of the old build."""
    server = engine.server(model)
    prompts = [server.tokenize(text, start=True) for text in TEXTS]
    prompts = [prompt[:length] for prompt in prompts for length in (len(prompt) // 2, len(prompt))]
    replies = [server.cold(prompt, 1) for prompt in prompts]

    assert_same_prediction(server.cold(prompts[0], 1), reference=replies[0])
    steps = [reply.candidates[0] if reply.candidates else {} for reply in replies]  # half a character has none
    engaged(any(steps), "no reply came with logprobs")
    evidence["logprobs"] = [{str(token): round(value, 4) for token, value in step.items()} for step in steps]
