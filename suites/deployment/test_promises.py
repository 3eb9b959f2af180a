"""The five promises under your launch line, with its slots, cache types and speculation."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinproof.checks import (
    Pcb,
    Refused,
    as_control,
    assert_device_error,
    assert_in_grammar,
    assert_reused,
    assert_same_prediction,
    assert_status,
    assert_valid_instruction,
    engaged,
    expect,
    parse_grammar,
)
from pinproof.checks.judges import DEVICE_ERROR
from pinproof.checks.probes import filler

pytestmark = [
    pytest.mark.option("server_args"),
    pytest.mark.needs("launch", "line-generates"),
    pytest.mark.exercises("the promises under your launch line"),
]

STORY = "The ferry left a quiet harbour before dawn, while seven old sailors counted their nets."
LIMIT = 4


@pytest.fixture
def server(deployment):
    return deployment.server


def test_grammar_keeps_a_result_from_being_empty(server, grammars):
    """Under your launch line, a grammar that forbids an empty string holds against a logit bias toward one."""
    opening = '{"op":"RETURN","args":{"result":'
    bias = [[server.tokenize(f"\n{mark}")[-1], strength] for mark, strength in (('"', 200), ("}", 100))]
    control = server.complete(opening, 2, logit_bias=bias, grammar='root ::= "\\"" [^x]*', n_probs=0)
    engaged(control.text == '""', f"under a grammar that allows it, the biased model wrote {control.text!r}")
    rest_of_return = grammars["isa"].replace("root ::=", 'root ::= result "}}"\nwhole ::=')

    reply = server.complete(opening, 16, logit_bias=bias, grammar=rest_of_return, n_probs=0)

    assert_in_grammar(reply.text, parse_grammar(rest_of_return))
    assert_valid_instruction(opening + reply.text)


@pytest.mark.needs("line-caches")
def test_cache_n_grows(deployment, server, fresh_text, evidence):
    """Under your launch line, a growing prompt has only its new tokens evaluated, and the cache changes no answer."""
    prompt, trace = server.tokenize(fresh_text() + STORY, start=True), []
    for turn in ("", " Was it luck?", " Nobody knew."):
        prompt = prompt + server.tokenize(turn)
        warm = server.complete(prompt, LIMIT)
        if trace:
            assert_reused(warm, at_least=len(trace[-1][0]), at_most=len(prompt) - 1)
        trace.append((prompt, warm))
        prompt = prompt + warm.tokens

    evidence["cache_trace"] = [[warm.prompt_tokens, warm.cached_tokens] for _, warm in trace]
    for prompt, warm in trace:
        assert_same_prediction(warm, reference=deployment.cold(prompt, LIMIT))


@pytest.mark.needs("line-speculates")
def test_speculation_is_greedy(deployment, server):
    """Your launch line gives the same tokens with its speculative decoding as without it."""
    prompts = []
    for text in (STORY, "1, 2, 3, 4, 6, 1, 2, 3,", "def total(prices):"):
        start = server.tokenize(text, start=True)  # with the model's own continuation, so that there is one to draft
        prompts.append(start + deployment.cold(start, 32).tokens + server.tokenize(text))

    runs = [server.complete(prompt, 32, n_probs=0) for prompt in prompts]

    expect(
        any(run.drafts for run in runs), "your line asks for speculation, but nothing was drafted", "nothing-drafted"
    )
    for prompt, drafted in zip(prompts, runs, strict=True):
        assert_same_prediction(drafted, reference=deployment.cold(prompt, 32))


@pytest.mark.needs("line-caches")
def test_question_sees_the_state_alone(deployment, server, fresh_text):
    """Under your launch line, an earlier question about the same text does not change the answer to the next one."""
    state = server.tokenize(fresh_text() + STORY * 2, start=True)
    prompts = [state + server.tokenize(f"\n{question}") for question in ("Is it late?", "Who left?", "How many nets?")]

    replies = [server.complete(prompt, LIMIT) for prompt in prompts]

    for prompt, warm in zip(prompts[1:], replies[1:], strict=True):
        assert_reused(warm, at_least=len(state) if server.can_cut_back else 0, at_most=len(prompt) - 1)
        assert_same_prediction(warm, reference=deployment.cold(prompt, LIMIT))


def test_slots_keep_their_own_state(deployment, server, fresh_text):
    """Under your launch line, clients get their own answers even when there are more clients than slots."""

    def converse(opening):
        first = server.tokenize(opening, start=True)
        longer = first + server.complete(first, LIMIT).tokens + server.tokenize(" and then")
        return longer, server.complete(longer, LIMIT)

    openings = [fresh_text() + STORY[5 * index :] for index in range(min(server.properties["total_slots"], 8) + 1)]
    with ThreadPoolExecutor(len(openings)) as clients:
        conversations = list(clients.map(converse, openings))

    for prompt, warm in conversations:
        assert_same_prediction(warm, reference=deployment.cold(prompt, LIMIT))


def test_prompt_over_the_context_is_never_cut_silently(server):
    """A prompt that no slot can hold gets 400 or is marked `truncated`, and the next one is served."""
    with as_control():
        server.complete(STORY, 2)
    words = filler(server, 64)[1:]

    try:
        reply = server.complete((words * server.context_size)[: server.context_size + 50], 1, n_probs=0)
    except Refused as refusal:
        assert_status(refusal.status, 400)
    else:
        assert reply.truncated, "the prompt was cut silently"

    assert server.complete(STORY, 2).generated


def test_killed_server_ends_the_process(deployment, llmos):
    """If the server is killed while the LLMOS client waits for it, the client returns a device error."""
    server, goal = deployment.private_server(), Pcb("count the nets")
    with as_control():
        server.complete(STORY, 2)
    rig = llmos(server, num_predict=2, max_retries=0, direct=not server.endpoint.api_key)
    engaged(rig.step(goal).result != DEVICE_ERROR, "the client fails with no fault")
    server.endpoint.pause()  # holds the request open, however quick the model is
    killer = threading.Timer(0.2, server.endpoint.kill)
    killer.start()

    step = rig.step(goal)

    killer.join()
    assert_device_error(step.instruction)
