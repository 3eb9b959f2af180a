import math

import pytest

from pinproof.models.vocabulary import EOS
from pinproof.servers.clients import ik_dialect
from pinproof.servers.clients.llama import read_completion


def step(text):
    return {"content": text, "probs": [{"tok_str": text, "prob": 0.5}, {"tok_str": "b", "prob": 0.25}]}


def test_tokens_get_their_ids_back_from_their_text():
    steps = [step(text) for text in ("a", "byte: \\xc3", "</s>", "no such token")]
    reply = {"content": "a", "tokens_evaluated": 9, "tokens_predicted": 4, "stopped_eos": True}
    reply |= {"timings": {"prompt_n": 2}, "completion_probabilities": steps}

    completion = read_completion(ik_dialect.translate(reply, ik_dialect.probe_token))

    assert completion.tokens[:3] == [97, 0xC3, EOS] and completion.tokens[3] < 0
    assert completion.candidates[0] == pytest.approx({97: math.log(0.5), 98: math.log(0.25)})
    assert (completion.stop, completion.cached_tokens) == ("eos", 7)


def test_drafts_are_summed_from_the_log():
    line = "draft acceptance rate = 0.60606 (   20 accepted /    33 generated)\n"

    assert ik_dialect.logged_drafts(f"{line}total time = 1 ms\n{line}") == (40, 66)
