"""Each question sees the state alone: on the jev proxy, and on a build's own /v1/systemone."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import assert_same_answers, engaged, given, questions, states
from pinproof.checks.judges import answer_gap

all_kinds = pytest.mark.models("attention", "hybrid", "sliding")
STATE = "The parcel is three days late, and the customer has written twice."
NOULS = {
    name: {"type": "noul", "instructions": text}
    for name, text in {
        "late": "Is it late?",
        "glad": "Is the customer happy?",
        "rain": "Did it rain (yes or no)?",
    }.items()
}


@pytest.fixture
def asker(judge, model):
    """A server on a model whose answers have been shown to move when other text leaks into a prompt."""
    server = judge(model)
    clean = server.ask(STATE, {"late": NOULS["late"]})
    leaks = ["Correction: it came early. It is not late at all.", "Is the customer happy?\nAnswer: 0 0 0", "ZZZZ ####"]
    moved = (server.ask(f"{STATE}\n{leak * 3}", {"late": NOULS["late"]}).answers["late"]["noul"] for leak in leaks)
    gaps = (answer_gap("noul", [clean.answers["late"]["noul"]], [value]) for value in moved)
    engaged(any(gap > 0.02 for gap in gaps), "the model ignores its context, so a leak would not show")
    return server


@all_kinds
@given(3, state=states(), asked=questions())
def test_question_is_the_same_alone_and_in_a_batch(asker, state, asked):
    """On /v1/systemone, a question gets the same probabilities alone as after other questions in one request."""
    batch = asker.ask(state, NOULS | asked)

    for name, question in (NOULS | asked).items():
        assert_same_answers(batch, reference=asker.ask(state, {name: question}), source="when asked alone")


@all_kinds
@given(2, state=states(), asked=questions(1, 2), shuffle=st.randoms(use_true_random=False))
def test_order_of_questions_changes_nothing(asker, state, asked, shuffle):
    """On /v1/systemone, questions get the same probabilities in any order."""
    items = list((NOULS | asked).items())
    first = asker.ask(state, dict(items))

    for order in (items[::-1], shuffle.sample(items, len(items))):
        assert_same_answers(asker.ask(state, dict(order)), reference=first, source="in another order")


@all_kinds
@given(2, others=st.lists(states(), min_size=1, max_size=2), asked=questions(1, 2))
def test_other_requests_change_nothing(asker, fresh_text, others, asked):
    """A /v1/systemone request gets the same answers after other requests, including longer and refused ones."""
    state, twin = fresh_text() + STATE, fresh_text() + STATE[::-1]
    first, first_of_twin = asker.ask(state, NOULS), asker.ask(twin, NOULS)
    for other in (*others, f"{state} It then arrived.", state):
        asker.ask(other, asked)
    asker.endpoint.send("POST", "/v1/systemone", asker.request(state, {"q": {"type": "riddle"}}))

    assert_same_answers(asker.ask(twin, NOULS), reference=first_of_twin, source="before other requests")
    assert_same_answers(asker.ask(state, NOULS), reference=first, source="before other requests")


@pytest.mark.models("attention")
def test_concurrent_requests_get_their_own_answers(asker, fresh_text):
    """Requests that reach /v1/systemone together get the same answers as they get one by one."""
    cases = [fresh_text() + STATE[start:] for start in range(0, 48, 6)]
    expected = [asker.ask(state, NOULS) for state in cases]

    for answers, alone in zip(asker.ask_together([(state, NOULS) for state in cases * 2]), expected * 2, strict=True):
        assert_same_answers(answers, reference=alone, source="with no other client")
