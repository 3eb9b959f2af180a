"""Each launch flag that pinproof or its subjects rely on does what it says, or is refused at the start."""

import re

import pytest

from pinproof.checks import (
    Unsupported,
    as_control,
    assert_in_grammar,
    assert_reused,
    assert_same_prediction,
    engaged,
    expect,
    parse_grammar,
)
from pinproof.checks.probes import filler, probe
from pinproof.errors import TOKENS

pytestmark = pytest.mark.needs("launch")

PROMPT = "Once upon a time there was"
KEY = "not-a-secret"
MANY_FLAGS = ("--alias", "pinned", "-n", "5", "--temp", "0", "--metrics", "-v")


@pytest.fixture
def flagged(engine):
    server = engine.server("attention", context=256, batch=64, flash_attention=True, kv_type="q8_0", flags=MANY_FLAGS)
    with as_control():
        server.complete(PROMPT, 2)
    return server


def logged(server, pattern):
    found = re.search(pattern, server.endpoint.instance.log())
    if not found:
        raise Unsupported(f"the log does not show {pattern}")
    return found[1]


@pytest.mark.parametrize("slots", [1, 4])
def test_context_and_slots(engine, slots):
    """The context size of `-c` is divided among the `-np` slots."""
    server = engine.server(slots=slots, context=2048 // slots)

    with as_control():
        server.complete(PROMPT, 2)

    found = server.properties["total_slots"], server.context_size
    expect(
        found == (slots, 2048 // slots),
        f"-np {slots} -c 2048 gives {found[0]} slots of {found[1]} tokens",
        f"slots-and-context: {found[0]} of {found[1]}",
    )


@pytest.mark.needs("probe")
def test_batch_sizes(flagged):
    """The server uses the batch sizes that `-b` and `-ub` set."""
    sizes = [logged(flagged, rf"\b{name} += (\d+)") for name in ("n_batch", "n_ubatch")]

    assert sizes == ["64", "32"], f"-b 64 -ub 32 gives {sizes}"


@pytest.mark.needs("probe")
def test_flash_attention(flagged):
    """`-fa` switches flash attention on."""
    assert (state := logged(flagged, r"flash_attn += (\w+)")) in ("1", "enabled"), f"flash attention is {state}"


@pytest.mark.needs("probe")
def test_cache_types(flagged, probe_server):
    """Setting `-ctk` and `-ctv` to q8_0 makes the saved cache about half the size."""
    sizes = []
    for server in (flagged, probe_server):
        slot = server.cold(filler(server, 200), 1).slot
        sizes.append(server.slot_action("save", "size.bin", slot)["n_written"])

    assert sizes[0] / sizes[1] == pytest.approx(34 / 64, abs=0.04), (
        f"a q8_0 cache takes {sizes[0]} bytes, f16 {sizes[1]}"
    )


@pytest.mark.needs("probe")
def test_defaults_for_requests(flagged):
    """`-n` and `--temp` apply to a request that does not set them."""
    reply = flagged.endpoint.post("/completion", {"prompt": PROMPT, "cache_prompt": False})

    assert reply["content"] == flagged.cold(PROMPT, 5).text, f"-n 5 --temp 0 gives {reply['content']!r}"


@pytest.mark.needs("probe")
def test_alias(flagged):
    """`--alias` sets the name that the server gives for its model."""
    assert (name := flagged.endpoint.get("/v1/models")["data"][0]["id"]) == "pinned", f"the model is named {name}"


@pytest.mark.needs("probe")
def test_metrics(flagged):
    """With `--metrics`, the /metrics route counts the generated tokens."""

    def generated():
        text = flagged.endpoint.send("GET", "/metrics").accepted().body.decode()
        found = re.search(r"^llamacpp:tokens_predicted_total (\S+)", text, re.M)
        expect(found, f"/metrics has no line for tokens_predicted_total: {text[:100]!r}", "metric-missing")
        return float(found[1])

    before = generated()
    flagged.complete(PROMPT, 4)

    assert (counted := generated() - before) == 4, f"4 tokens were generated, and {counted:g} counted"


@pytest.mark.needs("probe")
def test_api_key(engine):
    """With `--api-key`, only a request with that key is served."""
    server = engine.server("attention", flags=("--api-key", KEY), private=True)

    offers = [{"Authorization": f"Bearer {key}"} for key in (KEY, "wrong", KEY[:-1])] + [{}]
    replies = [server.endpoint.send("POST", "/completion", server.request(PROMPT, 1), headers=each) for each in offers]
    statuses = [reply.status for reply in replies]

    assert statuses == [200, 401, 401, 401], f"the right key, two wrong ones and none get {statuses}"
    assert replies[0].json()["content"], "the right key gets an empty reply"
    server.endpoint.api_key = KEY  # for the control request that follows a refusal


@pytest.mark.models("attention", "hybrid")
def test_slot_save_path(engine, model):
    """A slot that is saved, erased and restored is reused, and gives the same answer as with no cache."""
    server = engine.server(model)
    prompt = filler(server, 80)
    first = server.cold(prompt, 1)
    longer = prompt + first.tokens + server.tokenize(" and then")
    for action in ("save", "erase", "restore"):
        server.slot_action(action, "restored.bin", first.slot)

    warm = server.complete(longer, 4)

    assert_reused(warm, at_least=80, at_most=81)
    assert_same_prediction(warm, reference=server.cold(longer, 4))


@pytest.mark.needs("probe")
def test_draft_model_alone_drafts(engine):
    """With `-md` and no other flag, the server speculates or refuses the flag. No draft model is left idle."""
    draft = probe("draft").path
    server = engine.server("attention", flags=("-md", str(draft)))

    reply = server.complete("<|want:count|>", 8, n_probs=0, **{"speculative.p_min": 0, "speculative.n_min": 0})

    expect(reply.drafts, "-md was accepted, but nothing was drafted", "nothing-drafted")


@pytest.mark.needs("probe")
def test_generation_ends_at_a_full_context(engine):
    """With context shift off, generation ends when the context is full."""
    server = engine.server("attention", context=256, flags=("--no-context-shift",))

    reply = server.complete(filler(server, 240), 64, n_probs=0)

    expect(
        14 <= reply.generated <= 17,
        f"16 positions were left, and {reply.generated} tokens were generated",
        "token-count",
        reply.generated - 16,
        TOKENS,
    )


@pytest.mark.needs("probe")
@pytest.mark.disruptive
def test_context_shift_keeps_the_grammar_and_n_keep(engine):
    """The server survives a context shift under a grammar, and keeps the grammar and the first `n_keep` tokens."""
    server, grammar = engine.server("attention", context=256, context_shift=True), "root ::= [a-f]{64}"
    prompt = filler(server, 240)

    reply = server.complete(prompt, 64, grammar=grammar, n_keep=100, n_probs=0, cache_prompt=False)

    engaged(reply.generated > 17, "the context was not shifted")
    assert_in_grammar(reply.text, parse_grammar(grammar))
    kept = server.complete(prompt, 1).cached_tokens
    expect(
        kept >= 100,
        f"n_keep is 100, but only {kept} tokens of the prompt survived the shift",
        "cache-not-reused",
        100 - kept,
        TOKENS,
    )
