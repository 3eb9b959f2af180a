"""The other fields of /completion do what they say, or are refused."""

from contextlib import nullcontext

import pytest

from pinproof.checks import (
    as_control,
    assert_reused,
    assert_same_prediction,
    assert_status,
    engaged,
    expect,
    or_400,
    unless_refused,
    want,
)
from pinproof.checks.probes import filler, probe_adapter
from pinproof.checks.replies import read_completion
from pinproof.errors import TOKENS

PROMPT = "Once upon a time there was"
COUNT = want("count")


def post(server, **fields):
    with unless_refused():
        reply = server.endpoint.post("/completion", server.request(PROMPT, 4) | fields)
    assert all(each["content"] for each in (reply if isinstance(reply, list) else [reply])), "the reply is empty"
    return reply


def test_prompt_may_be_text_tokens_or_both(server):
    """A prompt gets the same reply whether it is sent as text, as tokens or as a mix of the two."""
    expected = server.cold(PROMPT + ", and", 4)

    for prompt in (server.tokenize(PROMPT + ", and", start=True), [PROMPT, *server.tokenize(", and")]):
        assert_same_prediction(server.complete(prompt, 4), reference=expected)


def test_several_prompts_get_their_own_replies(server):
    """A list of prompts gives a list of replies, in the order of their `index` where they have one."""
    prompts = [PROMPT, "1, 2, 3,"]

    replies = sorted(post(server, prompt=prompts, cache_prompt=False), key=lambda reply: reply.get("index", 0))

    for prompt, reply in zip(prompts, replies, strict=True):
        alone = server.cold(prompt, 4).text
        expect(
            reply["content"] == alone,
            f"the reply to {prompt!r} is {reply['content']!r}, but {alone!r} alone",
            "reply-of-another-prompt",
        )


@pytest.mark.parametrize("limit", [0, 1, 7])
def test_n_predict_is_kept(server, limit):
    """The server generates exactly `n_predict` tokens, and a value of 0 gives no token or is refused."""
    with as_control():
        server.complete(PROMPT, 2)
    with or_400() if not limit else nullcontext():
        reply = server.complete(PROMPT, limit, ignore_eos=True)

        expect(
            len(reply.tokens) == limit,
            f"n_predict is {limit}, but {len(reply.tokens)} tokens were generated",
            "token-count",
            len(reply.tokens) - limit,
            TOKENS,
        )
        assert not limit or reply.stop == "limit", f"the reply ended by {reply.stop}"


@pytest.mark.parametrize("shape", ["list", "string"])
def test_stop_word_ends_the_reply(server, shape):
    """The reply ends before the first stop word, also when `stop` is one string."""
    text = server.cold(PROMPT, 12).text
    with or_400() if shape == "string" else nullcontext():
        reply = server.complete(
            PROMPT, 12, stop=["never", text[5:8]] if shape == "list" else text[5:8], cache_prompt=False
        )

        expect(
            reply.text == text.partition(text[5:8])[0],
            f"the stop word {text[5:8]!r} was ignored: {reply.text!r}",
            "field-ignored",
        )
        assert (reply.stop, reply.raw["stopping_word"]) == ("word", text[5:8]), f"the reply ended by {reply.stop}"


@pytest.mark.parametrize("field", ["temperature", "n_predict"])
def test_number_as_text_is_honoured_or_refused(server, field):
    """A number in quotes does not silently become the default."""
    expected = server.cold(PROMPT, 3).text
    fields = {
        "temperature": {"temperature": "0", "min_p": 0, "top_p": 1},
        "n_predict": {"n_predict": "3", "stop": list("aeiou,.")},
    }
    with or_400():
        reply = server.endpoint.post("/completion", server.request(PROMPT, 3, cache_prompt=False) | fields[field])

        used = reply["generation_settings"][field]
        expect(
            used == int(fields[field][field]),
            f"{field} {fields[field][field]!r} was silently taken as {used}",
            "field-ignored",
        )
        assert expected.startswith(reply["content"]), f"the reply is {reply['content']!r}, not {expected!r}"


@pytest.mark.disruptive
@pytest.mark.parametrize("fault", ["malformed_json", "no_prompt", "unknown_token", "invalid_utf8"])
def test_bad_request_gets_400(server, fault):
    """A request that is the client's fault gets 400 with an error object."""
    bodies = {
        "malformed_json": b'{"prompt": ',
        "no_prompt": {"n_predict": 1},
        "unknown_token": {"prompt": [1, 10**8], "n_predict": 1},
        "invalid_utf8": b'{"prompt": "\xff", "n_predict": 1}',
    }

    with as_control():
        server.complete(PROMPT, 2)

    reply = server.endpoint.send("POST", "/completion", bodies[fault])

    assert_status(reply.status, 400)
    assert reply.json()["error"]["message"], "the error has no message"


def test_ignore_eos_goes_on(probe_server):
    """With `ignore_eos`, a model that would stop goes on to the token limit."""
    engaged(probe_server.complete(COUNT, 9).stop == "eos", "the model does not stop by itself")

    reply = probe_server.complete(COUNT, 9, ignore_eos=True)

    expect(
        (reply.generated, reply.stop) == (9, "limit"),
        f"it stopped after {reply.generated} tokens ({reply.stop})",
        f"stopped-by: {reply.stop}",
    )


def test_logit_bias_takes_ids_text_and_false(server):
    """`logit_bias` can force a token by its id or its text, and `false` bans a token."""
    first, forced = server.cold(PROMPT, 1).tokens[0], server.tokenize("\n#")[-1]

    for key in (forced, "#"):
        assert (got := server.complete(PROMPT, 2, logit_bias=[[key, 200]]).text) == "##", (
            f"a bias on {key!r} gave {got!r}"
        )
    assert server.complete(PROMPT, 1, logit_bias=[[first, False]]).tokens != [first], "a banned token was generated"


def test_n_probs_lists_the_likeliest(server):
    """Each token comes with `n_probs` candidates, likeliest first, and greedy decoding takes the first."""
    reply = server.complete(PROMPT, 4, n_probs=3)

    assert len(reply.candidates) == 4, f"{len(reply.candidates)} of 4 tokens have candidates"
    for token, step in zip(reply.tokens, reply.candidates, strict=True):
        assert len(step) == 3 and list(step.values()) == sorted(step.values(), reverse=True), (
            f"the candidates are {step}"
        )
        assert token == next(iter(step)) and step[token] <= 0, f"token {token} was chosen from {step}"


@pytest.mark.needs("launch", "probe")
@pytest.mark.parametrize("kind", ["mtp", "draft"])
def test_drafted_tokens_have_real_logprobs(engine, kind):
    """With speculation, `n_probs` still gives each token's candidates."""
    probe = {"mtp": "hybrid", "draft": "attention"}[kind]
    drafted = engine.server(probe, speculation=kind).complete(PROMPT, 16)

    missing = sum(not step for step in drafted.candidates) + len(drafted.tokens) - len(drafted.candidates)
    expect(not missing, f"{missing} of {len(drafted.tokens)} tokens have no candidates", "no-candidates")
    assert_same_prediction(drafted, reference=engine.server(probe).cold(PROMPT, 16))


def test_return_tokens_gives_the_ids(server):
    """With `return_tokens`, the reply's `tokens` holds the ids of the content, and without it `tokens` is empty."""
    reply = post(server, n_probs=0)

    expect(reply.get("tokens"), "return_tokens is ignored", "field-ignored")
    assert server.endpoint.post("/detokenize", {"tokens": reply["tokens"]})["content"] == reply["content"]
    assert not post(server, return_tokens=False).get("tokens"), "tokens were returned unasked"


def test_response_fields_selects(server):
    """With `response_fields`, the reply has only the fields that it names."""
    reply = post(server, response_fields=["content", "generation_settings/n_predict"])

    expect(
        sorted(reply) == ["content", "generation_settings/n_predict"],
        f"response_fields is ignored: {len(reply)} keys",
        "field-ignored",
    )


def test_n_indent_ends_at_a_shallower_line(server):
    """Generation ends at a line that is indented less than `n_indent`."""
    text = post(server, n_predict=24, n_indent=2, grammar='root ::= "a\\n  b\\nc d e f g h"')["content"]

    expect(text.rstrip() == "a\n  b", f"n_indent is ignored: the reply is {text!r}", "field-ignored")


def test_t_max_predict_ms_ends_at_a_line(server):
    """After `t_max_predict_ms` has passed, generation stops at the end of the current line."""
    reply = post(server, n_predict=400, t_max_predict_ms=1, grammar='root ::= ("1 2 3\\n"){100}', n_probs=0)

    expect(reply["tokens_predicted"] < 400, "t_max_predict_ms is ignored", "field-ignored")
    assert reply["content"].startswith("1 2 3"), f"the first line was not finished: {reply['content']!r}"


@pytest.mark.needs("launch")
def test_id_slot_picks_the_slot(engine):
    """A request runs on the slot that its `id_slot` names."""
    server = engine.server(slots=4, context=512)

    expect(
        [post(server, id_slot=slot)["id_slot"] for slot in (2, 0, 3)] == [2, 0, 3],
        "id_slot is ignored",
        "field-ignored",
    )


@pytest.mark.disruptive
def test_unknown_slot_is_refused(server):
    """A request for a slot that does not exist gets 400, and neither hangs nor runs on another slot."""
    with as_control():
        server.complete(PROMPT, 1, id_slot=0)

    reply = server.endpoint.send("POST", "/completion", server.request(PROMPT, 1, id_slot=999), timeout=server.patience)

    expect(reply.status == 400, f"id_slot 999 got HTTP {reply.status}, not 400", f"status-{reply.status}")


@pytest.mark.needs("launch")
def test_n_cmpl_gives_several_replies(engine):
    """`n_cmpl` gives that many completions, and under greedy decoding each is the same as a single one."""
    server = engine.server(slots=4, context=512)

    replies = post(server, n_cmpl=3)

    expect(isinstance(replies, list) and len(replies) == 3, "n_cmpl is ignored", "field-ignored")
    for reply in replies:
        assert reply["content"] == server.cold(PROMPT, 4).text, f"a completion is {reply['content']!r}"


@pytest.mark.needs("cut-back")
def test_n_cache_reuse_shifts_a_chunk(server):
    """With `n_cache_reuse`, what follows a deleted passage is moved and not evaluated again."""
    whole = filler(server, 120)
    server.cold(whole, 1)

    reply = read_completion(server.translated(post(server, prompt=whole[:20] + whole[50:], n_cache_reuse=16)))

    server.cold(PROMPT, 1)  # a shifted cache is not exact, so no later check may inherit it
    expect(reply.cached_tokens > 24, f"n_cache_reuse is ignored: cache_n is {reply.cached_tokens}", "field-ignored")
    assert_reused(reply, at_least=89, at_most=90)


@pytest.mark.disruptive
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "stream"])
def test_prompt_over_the_context_is_never_cut_silently(server, stream):
    """A prompt longer than the context gets an error that a client can read, or is marked `truncated`."""
    with as_control():
        server.complete(filler(server, 50), 2, n_probs=0)
    request = server.request(filler(server, server.context_size + 50), 2, stream=stream, n_probs=0)

    reply = server.endpoint.send("POST", "/completion", request)

    if reply.status == 200:
        expect(
            not reply.body.startswith(b"error:"),
            "the stream has a non-standard `error:` field, which clients skip",
            "error-field-in-stream",
        )
        assert b'"truncated":true' in reply.body or b'"error"' in reply.body, "the prompt was cut silently"
    else:
        assert_status(reply.status, 400)


@pytest.mark.needs("launch", "probe")
def test_lora_is_applied_for_one_request(engine):
    """`lora` scales an adapter for one request, and its cache is not reused for the next."""
    adapter = probe_adapter()
    server = engine.server("attention", flags=("--lora", str(adapter)))

    adapted, plain = (server.complete(PROMPT, 8, lora=[{"id": 0, "scale": scale}]) for scale in (1.0, 0.0))

    expect(adapted.tokens != plain.tokens, "lora is ignored", "field-ignored")
    expected = server.model.reference.predict(server.tokenize(PROMPT, start=True), 8)
    assert_same_prediction(plain, reference=expected, tolerance=server.tolerance)


@pytest.mark.disruptive
@pytest.mark.models("attention", "hybrid", "sliding")
def test_prompt_that_is_wholly_cached_is_answered(engine, model, fresh_text):
    """A prompt that is already cached in full gets the same answer as with no cache."""
    server = engine.server(model)
    prompt = server.tokenize(fresh_text() + PROMPT, start=True)
    cached = prompt + server.complete(prompt, 3).tokens[:-1]  # the last token is sampled, and not evaluated

    assert_same_prediction(server.complete(cached, 4), reference=server.cold(cached, 4))
