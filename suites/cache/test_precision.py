"""The tolerance on a user's model comes from the build's own noise, so that noise is held to account too."""

import pytest

from pinproof.checks import assert_noise_is_explained


@pytest.mark.companion
@pytest.mark.models()
def test_noise_is_what_the_precision_explains(engine, model):
    """Tokens decoded one by one and in a batch get the same logprobs, but for the rounding of the model's precision."""
    assert_noise_is_explained(engine.noise())
