"""Whatever a server has been through, its answer is the cold one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from pinproof.checks import ServerMachine, assert_reused, assert_same_prediction, given, prose, run_machine

LIMIT = 4
INTRUSIVE_OPTIONS = [
    {"temperature": 5.0, "top_k": 40, "min_p": 0, "seed": 1},
    {"grammar": 'root ::= "zzzzzz"'},
    {"logit_bias": [[90, 100]]},
    {"repeat_penalty": 9.0, "presence_penalty": 9.0},
    {"stop": list("abcdefghijklmnopqrstuvwxyz ")},
    {"n_probs": 0, "ignore_eos": True},
]
BAD_REQUESTS = [{"prompt": {"no": "prompt"}}, {"json_schema": {"type": "nonsense"}}]
picks = st.integers(0, 3)


class Conversations(ServerMachine):
    """Cold runs overwrite the cache, so the answers are kept and compared only at `settle`."""

    def __init__(self, server, opening):
        super().__init__()
        self.server, self.opening = server, opening
        self.talks, self.answers, self.saved, self.sent = [], [], False, 0

    def talk(self, pick):
        return self.talks[pick % len(self.talks)]

    def onward(self, talk):
        """Where state cannot be cut back, a prompt that ends exactly where the cache does has a check of its own.

        Here it would be met by a race, and end the search. So each prompt gets an ending that none had before."""
        if not self.server.can_cut_back:
            self.sent += 1
            talk += self.server.tokenize(f"\t{self.sent}\t")
        return list(talk)

    def ask(self, action, talk):
        self.history.append(action)
        reply = self.server.complete(self.onward(talk), LIMIT)
        self.answers.append((list(talk), reply))
        talk += reply.tokens

    @initialize(text=prose(4, 12))
    def begin(self, text):
        self.talks.append(self.server.tokenize(self.opening + text, start=True))
        self.ask("begin", self.talks[0])

    @rule(pick=picks, text=prose(1, 4))
    def append(self, pick, text):
        self.talk(pick).extend(self.server.tokenize(f" {text}"))
        self.ask(f"append to {pick}", self.talk(pick))

    @rule(pick=picks, back=st.integers(2, 40), text=prose(1, 2))
    def edit_the_middle(self, pick, back, text):
        talk = self.talk(pick)
        at = max(len(talk) - back, 1)
        talk[at : at + 1] = self.server.tokenize(text)
        self.ask(f"edit {pick} at token {at}", talk)

    @rule(pick=picks, back=st.integers(0, 60))
    def branch(self, pick, back):
        self.talks.append(self.talk(pick)[: max(len(self.talk(pick)) - back, 2)])
        self.ask(f"branch off {pick}, {back} tokens back", self.talks[-1])

    @rule(text=prose(3, 8))
    def start_another(self, text):
        self.talks.append(self.server.tokenize(text, start=True))
        self.ask("start another", self.talks[-1])

    @rule(pick=picks)
    def cancel_a_stream(self, pick):
        self.server.cancel_stream(self.onward(self.talk(pick)))
        self.ask(f"cancel a stream of {pick}", self.talk(pick))

    @rule(pick=picks, options=st.sampled_from(INTRUSIVE_OPTIONS))
    def send_other_options(self, pick, options):
        self.server.complete(self.onward(self.talk(pick)), LIMIT, **options)
        self.ask(f"send {options}", self.talk(pick))

    @rule(pick=picks, fields=st.sampled_from(BAD_REQUESTS))
    def fail_a_request(self, pick, fields):
        request = self.server.request(self.onward(self.talk(pick)), LIMIT)
        self.server.endpoint.send("POST", "/completion", request | fields)
        self.ask(f"fail with {fields}", self.talk(pick))

    @precondition(lambda self: self.server.saves_slots)
    @rule(pick=picks)
    def save_or_restore(self, pick):
        action = "restore" if self.saved else "save"
        self.server.slot_action(action, "history.bin", self.answers[-1][1].slot)
        self.saved = not self.saved
        self.ask(f"{action} the slot", self.talk(pick))

    def settle(self):
        for prompt, warm in self.answers:
            assert_same_prediction(warm, reference=self.server.cold(prompt, LIMIT))


@pytest.mark.models("attention", "hybrid", "sliding")
def test_any_history_ends_in_the_cold_answer(engine, model, fresh_text):
    """After any edits, cancelled streams, restored slots and failed requests, answers are the same as with no cache."""
    server = engine.server(model)

    run_machine(lambda: Conversations(server, fresh_text()), examples=3, steps=8)


@pytest.mark.models("attention")
def test_options_end_with_their_request(engine, model):
    """One request's sampling options, grammar and stop words never affect the next request."""
    server, prompt = engine.server(model), "The harbour was quiet, the harbour was"
    before = server.cold(prompt, 8)
    for options in INTRUSIVE_OPTIONS:
        server.complete(prompt, 8, **options)

        assert_same_prediction(server.complete(prompt, 8), reference=before)


@pytest.mark.models("attention", thorough=("hybrid", "sliding"))
@given(2, texts=st.lists(prose(4, 12), min_size=6, max_size=6))
def test_concurrent_clients_keep_their_own_state(engine, model, fresh_text, texts):
    """Six clients on four slots each get the same answer as they would with no cache."""
    server = engine.server_like(model, slots=4, context=512)

    def converse(prompt):
        turns = []
        for _ in range(3):
            turns.append((prompt, server.complete(prompt, LIMIT)))
            prompt = prompt + turns[-1][1].tokens + server.tokenize(" and then")
        return turns

    openings = [server.tokenize(fresh_text() + text, start=True) for text in texts]
    (first, _), (_, second), _ = converse(server.tokenize(fresh_text() + texts[0], start=True))
    assert_reused(second, at_least=len(first), at_most=len(first) + LIMIT)
    with ThreadPoolExecutor(len(texts)) as clients:
        conversations = list(clients.map(converse, openings))

    for prompt, warm in (turn for turns in conversations for turn in turns[1:]):
        assert_same_prediction(warm, reference=server.cold(prompt, LIMIT))
