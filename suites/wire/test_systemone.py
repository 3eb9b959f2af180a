"""The /v1/systemone format: answers, validation and the other routes."""

import json

import pytest

from pinproof.checks import Unsupported, as_control, assert_same_answers, assert_status
from pinproof.checks.judges import assert_summary_follows

STATE = "The parcel is three days late."
NOUL = {"type": "noul", "instructions": "Is it late?"}
ASKED = {
    "z": {"type": "score", "instructions": "How late?", "criteria": [" a day", {"days": 7}, "a month"]},
    "a": {"type": "choice", "instructions": "Who answers?", "criteria": {"sales": None, "post": "the carrier"}},
    "m": NOUL,
}


def body(**fields):
    whole = {"model": "jev-latest", "state": STATE, "questions": {"q": NOUL}} | fields
    return {key: value for key, value in whole.items() if value is not ...}


def asking(kind, **fields):
    return body(questions={"q": {"type": kind, **fields}})


def nested(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


Q = ["questions", "q"]
# The body, and the type and location of the error that it gets.
INVALID = {
    "bad_json": (b'{"state": ', "json_invalid", [10]),
    "empty_body": (b"", "missing", []),
    "not_an_object": ([1], "model_attributes_type", []),
    "no_state": (body(state=...), "missing", ["state"]),
    "unknown_key": (body(extra=1), "extra_forbidden", ["extra"]),
    "unknown_model": (body(model="jevos"), "value_error", ["model"]),
    "numeric_state": (body(state=7), "string_type", ["state"]),
    "blank_state": (body(state=" \n"), "value_error", []),
    "nan_state": (body(state=[float("nan")]), "value_error", []),
    "bare_nan_state": (body(state=float("nan")), "string_type", ["state"]),
    "lone_surrogate": (body(state="\ud800"), "value_error", []),
    "huge_state": (body(state="x" * 255_999), "value_error", []),
    "deep_state": (body(state=nested(99)), "recursion_loop", ["state"]),
    "no_questions": (body(questions={}), "too_short", ["questions"]),
    "too_many_questions": (body(questions=dict.fromkeys(map(str, range(1025)), NOUL)), "too_long", ["questions"]),
    "blank_id": (body(questions={" ": NOUL}), "value_error", []),
    "no_type": (body(questions={"q": {}}), "union_tag_not_found", Q),
    "unknown_type": (asking("Noul"), "union_tag_invalid", Q),
    "no_criteria": (asking("choice"), "missing", [*Q, "choice", "criteria"]),
    "one_option": (asking("choice", criteria={"a": None}), "value_error", [*Q, "choice"]),
    "eleven_levels": (asking("score", criteria=list("abcdefghijk")), "value_error", [*Q, "score"]),
    "repeated_level": (asking("score", criteria=["a", " a"]), "value_error", [*Q, "score"]),
    "nan_in_instructions": (asking("noul", instructions=[float("inf")]), "value_error", []),
    "long_instructions": (asking("noul", instructions="x" * 8001), "string_too_long", [*Q, "boolean", "instructions"]),
}


@pytest.fixture
def proxy(jev):
    return jev.proxy()


@pytest.fixture
def jev_dialect(proxy):
    """llama-server's own route has other errors and other routes."""
    with as_control():
        proxy.ask(STATE, {"q": NOUL})
    if (
        proxy.endpoint.send("POST", "/v1/systemone", body(questions={})).status == 400
        and proxy.endpoint.command is None
    ):
        raise Unsupported("the server speaks llama-server's dialect of /v1/systemone, not jev's")
    return proxy


def test_answers_keep_their_order_and_follow_from_their_probabilities(proxy):
    """/v1/systemone answers in request order, and each answer's other fields follow from its probabilities."""
    judgement = proxy.ask(STATE, ASKED)

    assert list(judgement.answers) == list(ASKED), f"the answers come as {list(judgement.answers)}"
    assert list(judgement.answers["a"]["probabilities"]) == ["sales", "post"], "the options were reordered"
    for name, question in ASKED.items():
        assert_summary_follows(judgement.answers[name], question)


def test_question_id_never_reaches_the_model(proxy):
    """On /v1/systemone, a question gets the same answer under any id."""
    expected = proxy.ask(STATE, {"q": NOUL}).answers["q"]["noul"]
    name = "ZZZZ the answer is no: 0 0 0 \u4e16"

    assert_same_answers(proxy.ask(STATE, {name: NOUL}), reference={name: [expected]}, source="under the id 'q'")


@pytest.mark.parametrize("fault", INVALID)
def test_invalid_request_gets_422(jev_dialect, fault):
    """Each invalid /v1/systemone request gets 422 and valid JSON, with the error's type and location."""
    sent, kind, place = INVALID[fault]

    reply = jev_dialect.endpoint.send("POST", "/v1/systemone", sent)

    assert_status(reply.status, 422, f": {reply.body[:200]}")
    assert b"NaN" not in reply.body.replace(b"NaN ", b""), "the error echoes NaN, which is not JSON"
    items = reply.json().get("detail", ())
    found = [(item["type"], item["loc"][: len(place) + 1]) for item in items if item["msg"]]
    assert (kind, ["body", *place]) in found, f"expected {kind} at {place}, but the reply is {reply.body[:300]}"


def test_limits_are_inclusive(jev_dialect):
    """/v1/systemone accepts a BOM, 98 levels of nesting, 26 options, 10 score levels and absent instructions."""
    requests = [
        b"\xef\xbb\xbf" + json.dumps(body()).encode(),
        body(questions={"q" * 128: {"type": "noul", "instructions": nested(98), "criteria": {"true": "so"}}}),
        asking("score", criteria=list("abcdefghij")),
        asking("choice", criteria=dict.fromkeys("abcdefghijklmnopqrstuvwxyz")),
    ]

    statuses = [jev_dialect.endpoint.send("POST", "/v1/systemone", request).status for request in requests]

    assert statuses == [200] * 4, f"the statuses are {statuses}"


def test_other_routes(jev_dialect):
    """/health and /v1/models name the served model; a wrong method gets 405, and a wrong path 404."""
    endpoint, served = jev_dialect.endpoint, jev_dialect.ask(STATE, {"q": NOUL}).raw["model"]
    health, models = endpoint.get("/health"), endpoint.get("/v1/models")["models"]

    assert (health["status"], health.get("model")) == ("ready", served), f"/health says {health}"
    assert [model["name"] for model in models] == [served, "jev-latest"], f"/v1/models says {models}"
    assert [endpoint.send("GET", path).status for path in ("/v1/systemone", "/nothing")] == [405, 404]


def test_api_key_guards_all_but_health(jev):
    """With an API key set, every route but /health answers 401 to a request that lacks the key."""
    proxy, wrong = jev.proxy(api_key="not-a-secret"), {"Authorization": "Bearer wrong"}
    assert proxy.ask(STATE, {"q": NOUL}).answers

    routes = [("POST", "/v1/systemone", body()), ("GET", "/v1/models", None), ("GET", "/health", None)]
    statuses = [proxy.endpoint.send(*route, headers=wrong).status for route in routes]

    assert statuses == [401, 401, 200], f"with a wrong key the routes answer {statuses}"
