"""Speculation in llama-server is token-identical to greedy decoding. The baseline is a second, plain server."""

from weakref import WeakKeyDictionary, WeakSet

import pytest
from hypothesis import strategies as st

from pinproof.checks import (
    assert_drafts_went_both_ways,
    assert_reused,
    assert_same_prediction,
    engaged,
    given,
    prose,
    steps_of,
)
from pinproof.checks.probes import GOLDEN_MTP_PROMPT

OPENINGS = ["The ferry left a quiet harbour before", "def total(prices):", "1, 2, 3, 4, 6, 1, 2, 3,"]
LENGTHS = [8, *(pytest.param(length, marks=pytest.mark.thorough) for length in (1, 2, 5, 16))]

# A deep model writes slowly, so what only prepares a check is done once for each server.
PROMPTS, WARM = WeakKeyDictionary(), WeakSet()


class Pair:
    """A server that drafts, shown to accept and to reject drafts, and a plain one."""

    def __init__(self, engine, model, speculation, draft_length=3):
        self.drafting = engine.server(model, speculation=speculation, draft_length=draft_length)
        self.plain = engine.server(model)
        self.speculation, self.counting = speculation, self.plain.counting_cue
        if self.drafting not in WARM:  # a server must draft past its first request
            self.drafting.complete(self.prompt(OPENINGS[0]), 40, n_probs=0)
            WARM.add(self.drafting)
        runs = []
        for opening in OPENINGS:
            runs.append(self.drafting.complete(self.prompt(opening), 32, n_probs=0))
            if any(run.accepted_drafts for run in runs) and any(run.rejected_drafts for run in runs):
                break
        else:
            runs += self.stammering("no", 8) + self.stammering("so", 8)
        assert_drafts_went_both_ways(runs)

    def prompt(self, text):
        """It holds the model's own continuation, so that there are n-grams to draft from."""
        known = PROMPTS.setdefault(self.plain, {})
        if text not in known:
            start = self.plain.tokenize(text, start=True)
            known[text] = start + self.plain.complete(start, 16, n_probs=0).tokens + self.plain.tokenize(text)
        return list(known[text])

    def stammering(self, said, limit):
        """Random weights, such as a twin's, may never repeat themselves. A bias makes them go on with one word.

        The prompt's n-grams foresee a run of "no", and draft in vain in a run of "so"."""
        if self.speculation != "ngram" or self.counting:
            return []
        prompt = self.plain.tokenize(f"He said so so{' no' * 6} {said}", start=True)
        return [self.assert_identical(prompt, limit, logit_bias=[[prompt[-1], 100]])]

    def assert_identical(self, prompt, max_tokens, **fields):
        drafted = self.drafting.complete(prompt, max_tokens, **fields | {"n_probs": 0})
        assert_same_prediction(drafted, reference=self.plain.cold(prompt, max_tokens, **fields))
        return drafted


class Speculation:
    kind = None

    @pytest.fixture
    def pair(self, engine, model):
        return Pair(engine, model, self.kind)

    @given(4, text=prose(), limit=st.integers(24, 64))
    def test_output_is_greedy(self, pair, text, limit):
        """Speculative decoding gives the same token ids, length and stop reason as plain greedy decoding."""
        pair.assert_identical(pair.prompt(text), limit)

    def test_requests_that_overlap_are_greedy(self, engine, model, pair):
        """Speculative decoding stays greedy while other requests begin, draft and end in the server's other slots."""
        server = engine.server(model, speculation=self.kind, slots=2)
        starts = [pair.prompt(text) for text in OPENINGS]
        tails = (start[:1] + start[cut:] for cut in (1, 4, 9) for start in starts)
        prompts = list({len(tail): tail for tail in tails}.values())

        runs = server.together(prompts, 48)

        engaged(len({run.slot for run in runs if run.drafts}) > 1 or not pair.counting, "only one slot drafted")
        for prompt, run in zip(prompts, runs, strict=True):
            assert_same_prediction(run, reference=pair.plain.cold(prompt, 48))

    def test_token_limit_cuts_a_draft(self, pair):
        """Speculative decoding stops exactly at a token limit that falls inside an accepted draft."""
        prompts = pair.prompt(OPENINGS[0]), pair.prompt(OPENINGS[2] + pair.counting)

        runs = [pair.assert_identical(prompt, limit) for prompt in prompts for limit in range(1, 7)]
        runs += [run for limit in range(1, 7) for run in pair.stammering("no", limit)]

        engaged(any(run.accepted_drafts for run in runs), "no draft was accepted under any limit")

    def test_stop_word_cuts_a_draft(self, pair):
        """Speculative decoding ends the reply at a stop word that falls inside an accepted draft."""
        prompt = pair.prompt(OPENINGS[0])
        text = pair.plain.cold(prompt, 16).text
        for start in (3, 6, 9):
            drafted = pair.assert_identical(prompt, 16, stop=[text[start : start + 2]])
        engaged(drafted.stop == "word", "the stop word was never written")

    def test_drafts_obey_the_grammar(self, pair):
        """Under a grammar, speculative decoding rejects forbidden drafts and gives the tokens of greedy decoding."""
        prompt = pair.prompt(OPENINGS[0])
        wanted = pair.plain.cold(prompt, 16).text[3::5]
        engaged(wanted, "the model wrote nothing that a grammar could forbid")
        forbidden = "".join(f"\\U{ord(character):08x}" for character in wanted)

        pair.assert_identical(prompt, 24, grammar=f"root ::= [^{forbidden}]+", n_probs=100)

    def test_next_turn_reuses_the_drafted_one(self, pair, fresh_text):
        """After a speculated reply, the next turn reuses the cache and gets the same answer as with no cache."""
        prompt = pair.prompt(f"{fresh_text()}{OPENINGS[0]}{pair.counting}")
        drafted = pair.assert_identical(prompt, 12)
        engaged(drafted.accepted_drafts or not pair.counting, "no draft was accepted on the way to the end token")

        longer = prompt + drafted.tokens + pair.plain.tokenize(" And then")
        warm = pair.assert_identical(longer, 12)

        assert_reused(warm, at_least=len(prompt), at_most=len(longer) - 1)


@pytest.mark.needs("launch", "next-n")
@pytest.mark.models("hybrid", thorough=("hybrid-q8_0", "hybrid-q4_k_m"))
class TestMtp(Speculation):
    kind = "mtp"


@pytest.mark.needs("launch", "draft-model")
@pytest.mark.models("attention", thorough=("hybrid", "sliding"))
class TestDraftModel(Speculation):
    kind = "draft"


@pytest.mark.needs("launch")
@pytest.mark.models("attention", thorough=("hybrid", "sliding"))
class TestNgram(Speculation):
    kind = "ngram"


@pytest.mark.needs("launch", "next-n")
@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.models("hybrid")
@given(3, text=prose())
def test_mtp_draft_length_changes_nothing(engine, model, length, text):
    """At any draft length, MTP gives the same tokens as plain greedy decoding."""
    pair = Pair(engine, model, "mtp", length)

    pair.assert_identical(pair.prompt(text), 48)


@pytest.mark.needs("launch")
@pytest.mark.thorough
@pytest.mark.parametrize("length", [1, 8])
@pytest.mark.parametrize("kind", ["draft", "ngram"])
@pytest.mark.models("attention")
@given(3, text=prose())
def test_other_draft_lengths_change_nothing(engine, model, kind, length, text):
    """At other draft lengths, draft-model and n-gram speculation still give the tokens of plain greedy decoding."""
    pair = Pair(engine, model, kind, length)

    pair.assert_identical(pair.prompt(text), 48)


@pytest.mark.needs("launch", "probe")
@given(3, text=prose())
def test_mtp_without_recurrent_state_is_greedy(engine, text):
    """On a model with no recurrent state, MTP gives the same tokens as plain greedy decoding."""
    pair = Pair(engine, "attention_mtp", "mtp")

    pair.assert_identical(pair.prompt(text), 48)


@pytest.mark.needs("next-n")
@pytest.mark.models("hybrid")
def test_drafted_run_is_one_token_at_a_time(engine, model):
    """With speculation, each token is the one that the same server gives when it is asked for one token at a time."""
    server = engine.server_like(model, speculation="mtp")
    prompt = server.tokenize(OPENINGS[2] * 2, start=True)
    drafted = server.complete(prompt, 24, n_probs=0)
    server.require_speculation(drafted)
    assert_drafts_went_both_ways([drafted])

    assert_same_prediction(drafted, reference=server.stepwise(prompt, 24))


@pytest.mark.needs("launch", "probe")
def test_golden_mtp(engine, golden):
    """MTP gives the tokens that pinproof has stored."""
    pair = Pair(engine, "hybrid", "mtp")
    drafted = pair.drafting.complete(GOLDEN_MTP_PROMPT, 16, n_probs=0)

    trace = steps_of(drafted, margins_from=pair.plain.cold(GOLDEN_MTP_PROMPT, 16))
    golden("mtp-hybrid", trace, tolerance=2 * pair.plain.tolerance)
