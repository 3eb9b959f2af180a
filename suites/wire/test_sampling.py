"""Each sampling field of /completion does what it says.

A logit bias gives five tokens known probabilities on any model, so the effect of a sampler can be worked out by hand.
"""

import math
from collections import Counter

import pytest

from pinproof.checks import engaged, expect, unless_refused

SHARES = [0.4, 0.25, 0.2, 0.1, 0.05]
BOOST = 40
NEUTRAL = {"temperature": 1, "top_k": 5, "top_p": 1, "min_p": 0, "repeat_penalty": 1, "seed": 1, "cache_prompt": False}
ENTROPY = -sum(share * math.log(share) for share in SHARES) / math.log(5)
DRY = {"dry_multiplier": 1, "dry_base": 1, "dry_allowed_length": 8, "dry_sequence_breakers": ["\n"]}


class Shaped:
    """The first of the five tokens is the one that would continue a repetition; the others are not in the prompt."""

    def __init__(self, server):
        self.server, words = server, server.tokenize(" red blue green black white pink grey brown gold teal cyan rose")
        self.prompt, self.repeated = server.tokenize(".", start=True) + words + words[:-1], len(words) - 1
        logprobs = (raw := server.cold(self.prompt, 1, n_probs=100)).candidates[0]
        engaged(words[-1] in logprobs, "the model gives the repetition no chance at all")
        rivals = raw.raw["completion_probabilities"][0]["top_logprobs"]
        whole = {rival["id"] for rival in rivals if rival["token"].isascii() and rival["token"].strip()}
        self.tokens = [words[-1], *[token for token in logprobs if token in whole and token not in self.prompt][:4]]
        self.bias = [
            [token, BOOST + math.log(share) - logprobs[token]] for token, share in zip(self.tokens, SHARES, strict=True)
        ]
        self.count = self.prompt[-60:].count(words[-1])

    def sample(self, max_tokens=1, **fields):
        with unless_refused():
            return self.server.complete(self.prompt, max_tokens, logit_bias=self.bias, **NEUTRAL | fields)

    def assert_gives(self, weights, **fields):
        reply = self.sample(post_sampling_probs=True, n_probs=5, **fields)
        got = [round(math.exp(reply.candidates[0].get(token, -math.inf)), 3) for token in self.tokens]
        expected = [round(weight / sum(weights), 3) for weight in weights]
        expect(
            got == pytest.approx(expected, abs=0.012),
            f"with {fields} the probabilities are {got}, not {expected}",
            "probabilities-differ",
            max(abs(one - other) for one, other in zip(got, expected, strict=True)),
        )
        assert expected[self.tokens.index(reply.tokens[0])], f"with {fields} a token that was cut off was sampled"


@pytest.fixture
def shaped(server):
    shaped = Shaped(server)
    shaped.assert_gives(SHARES)
    return shaped


def only(*kept):
    return [share if index in kept else 0 for index, share in enumerate(SHARES)]


def heated(temperature):
    return [share ** (1 / temperature) for share in SHARES]


def lowered(nats):
    return [SHARES[0] * math.exp(-nats), *SHARES[1:]]


CASES = {
    "temperature": ({"temperature": 0.5}, heated(0.5)),
    "dynatemp_range": ({"dynatemp_range": 0.9}, heated(0.1 + 1.8 * ENTROPY)),
    "dynatemp_exponent": ({"dynatemp_range": 0.9, "dynatemp_exponent": 12}, heated(0.1 + 1.8 * ENTROPY**12)),
    "top_k": ({"top_k": 2}, only(0, 1)),
    "top_p": ({"top_p": 0.8}, only(0, 1, 2)),
    "min_p": ({"min_p": 0.2}, only(0, 1, 2, 3)),
    "typical_p": ({"typical_p": 0.35}, only(1, 2)),
    "min_keep": ({"top_p": 0.1, "min_keep": 3}, only(0, 1, 2)),
    "xtc_probability": ({"xtc_probability": 1, "xtc_threshold": 0.225}, only(1, 2, 3, 4)),
    "xtc_threshold": ({"xtc_probability": 1, "xtc_threshold": 0.15}, only(2, 3, 4)),
    "mirostat": ({"mirostat": 2, "mirostat_tau": 0.8}, only(0)),
    "mirostat_tau": ({"mirostat": 2, "mirostat_tau": 1.4}, only(0, 1, 2)),
    "samplers": ({"samplers": ["temperature", "top_p"], "temperature": 0.5, "top_p": 0.8}, [0.16, 0.0625, 0, 0, 0]),
    "presence_penalty": ({"presence_penalty": 1}, lowered(1)),
    "repeat_last_n": ({"presence_penalty": 1, "repeat_last_n": 1}, SHARES),
    "repeat_penalty": ({"repeat_penalty": 1.5, "top_k": 4}, only(1, 2, 3, 4)),
    "dry_multiplier": (DRY, lowered(1)),
    "dry_allowed_length": (DRY | {"dry_allowed_length": 200}, SHARES),
    "dry_penalty_last_n": (DRY | {"dry_penalty_last_n": 9}, SHARES),
    "dry_sequence_breakers": (DRY | {"dry_sequence_breakers": [" "]}, SHARES),
}


@pytest.mark.parametrize("field", CASES)
def test_sampler_gives_the_worked_out_probabilities(shaped, field):
    """Each sampler field gives the token probabilities that follow from its definition."""
    fields, weights = CASES[field]

    shaped.assert_gives(weights, **{"dry_penalty_last_n": 512} | fields)


def test_frequency_penalty_counts_occurrences(shaped):
    """`frequency_penalty` lowers a token's logit once for each time that the token has occurred."""
    shaped.assert_gives(lowered(0.2 * shaped.count), frequency_penalty=0.2, repeat_last_n=60)


def test_dry_base_grows_with_the_repetition(shaped):
    """The DRY penalty is `dry_base` to the power of the repetition's excess length."""
    fields = DRY | {"dry_base": 1.3, "dry_allowed_length": shaped.repeated - 2, "dry_penalty_last_n": 512}

    shaped.assert_gives(lowered(1.3**2), **fields)


def test_mirostat_eta_sets_the_pace(shaped):
    """Mirostat's cut-off stays fixed when `mirostat_eta` is 0, and moves when it is large."""
    still, moving = (shaped.sample(24, mirostat=2, mirostat_tau=0.8, mirostat_eta=eta).tokens for eta in (0, 1))

    assert still != moving, "mirostat_eta changes nothing"


def test_seed_decides_the_sample(shaped):
    """The same seed gives the same text, and different seeds give different texts."""
    first, again, *others = (shaped.sample(16, seed=seed).text for seed in (7, 7, 8, 9))

    assert first == again, f"seed 7 gave {first!r} and then {again!r}"
    assert {first} != set(others), "three seeds give one text"


def test_samples_follow_the_probabilities(shaped):
    """Over forty fixed seeds, every token that `top_k` keeps is sampled, and no other token is."""
    drawn = Counter(shaped.sample(seed=seed, top_k=3, n_probs=1).tokens[0] for seed in range(40))

    assert set(drawn) == set(shaped.tokens[:3]), f"top_k 3 leaves {shaped.tokens[:3]}, but {dict(drawn)} were drawn"
