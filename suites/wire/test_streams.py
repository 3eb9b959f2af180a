"""A stream adds up to the plain reply, and any text survives."""

import pytest
from hypothesis import assume
from hypothesis import strategies as st

from pinproof.checks import engaged, expect, given, prose, unless_refused, want
from pinproof.checks.judges import stream_fault
from pinproof.checks.probes import filler, shortest_utf8
from pinproof.checks.replies import stream_events
from pinproof.checks.traces import read_reply

TRICKY = ["\u00e9\u4e16\U0001f600", '"\\/', "data: [DONE]\n\n", "\r\n\t ", "\u2028\ufeff", "e\u0301", "%s{0}"]
any_text = st.lists(
    st.sampled_from(TRICKY) | st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=4),
    min_size=1,
    max_size=4,
).map("".join)
CHAT = {
    "messages": [{"role": "user", "content": "Tell me of the sea."}],
    "max_tokens": 12,
    "temperature": 0,
    "cache_prompt": False,
}


def assert_adds_up(server, prompt, max_tokens, **fields):
    plain, events = (
        server.cold(prompt, max_tokens, **fields),
        server.stream(prompt, max_tokens, cache_prompt=False, **fields),
    )

    text = "".join(event["content"] for event in events)
    expect(
        text == plain.text,
        f"the stream adds up to {text!r}, but the plain reply is {plain.text!r}",
        stream_fault("content", text, plain.text),
    )
    assert [event["stop"] for event in events[:-1]] == [False] * (len(events) - 1) and events[-1]["stop"] is True
    for key in ("stop_type", "stopping_word", "tokens_predicted", "tokens_evaluated", "truncated"):
        assert events[-1].get(key) == plain.raw.get(key), (
            f"{key} is {events[-1].get(key)!r}, not {plain.raw.get(key)!r}"
        )
    return plain


@given(4, text=prose(), limit=st.integers(1, 24), seed=st.integers(0, 99), temperature=st.sampled_from([0, 1]))
def test_stream_adds_up(server, text, limit, seed, temperature):
    """The pieces of a stream add up to the unstreamed reply, with the same ending and counts."""
    assert_adds_up(server, text, limit, seed=seed, temperature=temperature)


@pytest.mark.parametrize("ending", ["whole_stop_word", "false_start", "limit", "end_token"])
def test_stream_releases_what_it_held_back(scripted_server, ending):
    """A stream sends text that only looked like the start of a stop word, even at the very end of the reply."""
    stop, limit = {
        "whole_stop_word": ("two three", 9),
        "false_start": ("two hundred", 9),
        "limit": ("four hundred", 4),
        "end_token": ("four hundred", 9),
    }[ending]

    engaged(assert_adds_up(scripted_server, want("count"), limit, stop=[stop]).text, "the reply is empty")


@given(6, text=any_text)
def test_any_text_survives_generation(server, text):
    """Any text that a grammar forces arrives whole, streamed or not."""
    assume(server.can_write(text))
    literal = "".join(f"\\U{ord(character):08x}" for character in text)

    plain = assert_adds_up(
        server, "Say:", 200, grammar=f'root ::= "{literal}"', n_probs=0, logit_bias=shortest_utf8(server)
    )

    assert plain.text == text, f"{text!r} came back as {plain.text!r}"


@given(10, text=any_text)
def test_any_text_survives_the_tokenizer(probe_server, text):
    """/tokenize gives the vocabulary's tokens, and /detokenize gives the text back."""
    tokens = probe_server.endpoint.post("/tokenize", {"content": text})["tokens"]

    assert tokens == probe_server.tokenize(text), f"{text!r} is tokenized as {tokens}"
    assert (back := probe_server.endpoint.post("/detokenize", {"tokens": tokens})["content"]) == text, (
        f"it came back as {back!r}"
    )


def test_streamed_tokens_are_the_plain_ones(server):
    """A stream has the same token ids and logprobs as the unstreamed reply."""
    plain = server.cold("Once upon a", 8)

    steps = [
        step
        for event in server.stream("Once upon a", 8, cache_prompt=False)[:-1]
        for step in event["completion_probabilities"]
    ]

    assert [step["id"] for step in steps] == plain.tokens, "the stream's tokens are not the plain reply's"
    expected = [step[token] for token, step in zip(plain.tokens, plain.candidates, strict=True)]
    assert [step["logprob"] for step in steps] == pytest.approx(expected, abs=server.tolerance)


def test_timings_per_token_are_sent(server):
    """With `timings_per_token`, each piece of a stream has timings."""
    with unless_refused():
        events = server.stream("Once upon a", 4, timings_per_token=True)

    expect(all("timings" in event for event in events), "timings_per_token is ignored", "field-ignored")


def test_return_progress_reports_the_prompt(server):
    """With `return_progress`, a stream reports its progress through the prompt, up to the prompt's length."""
    with unless_refused():
        events = server.stream(filler(server, 60), 1, return_progress=True, cache_prompt=False)

    progress = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    expect(progress, "return_progress is ignored", "field-ignored")
    assert (progress[-1]["processed"], progress[-1]["total"]) == (60, 60), f"the last progress is {progress[-1]}"


def test_chat_stream_adds_up(server):
    """On /v1/chat/completions, the deltas add up to the unstreamed message, and the stream ends with [DONE]."""
    plain = server.endpoint.post("/v1/chat/completions", CHAT)["choices"][0]

    body = server.endpoint.send("POST", "/v1/chat/completions", CHAT | {"stream": True}).accepted().body
    said = read_reply("/v1/chat/completions", stream_events(body))

    assert plain["message"]["content"], "the plain message is empty"
    assert (said.text.strip(), said.stop) == (plain["message"]["content"].strip(), plain["finish_reason"]), (
        f"the stream says {said}"
    )
    assert body.rstrip().endswith(b"data: [DONE]"), "the stream does not end with [DONE]"


def test_chat_is_completion_on_the_template(server):
    """A chat reply is the completion of the prompt that /apply-template gives."""
    with unless_refused(404):
        prompt = server.endpoint.post("/apply-template", CHAT)["prompt"]
    expected = server.cold(prompt, 12)

    reply = server.endpoint.post("/v1/chat/completions", CHAT)

    assert (text := reply["choices"][0]["message"]["content"]).strip() == expected.text.strip(), (
        f"the message is {text!r}"
    )
    counts = reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]
    assert counts == (expected.prompt_tokens, expected.generated), f"usage is {reply['usage']}"
