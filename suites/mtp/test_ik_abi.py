"""The rules of the crate's C ABI."""

import pytest

from pinproof.checks import engaged

OK, INVALID, NO_ROOM, EXCEPTION = 0, -1, -2, -3
PROMPT = "The ferry left a quiet harbour"
INIT, BEGIN, STEP = {"call": "mtp_init"}, {"call": "mtp_begin", "prompt": PROMPT}, {"call": "mtp_step"}


@pytest.fixture
def driver(ik):
    return ik.driver()


def steps(driver, count=8, **options):
    return driver.abi(INIT | {"mtp": options}, BEGIN, *[STEP] * count)[2:]


def tokens(results):
    return [token for step in results for token in step["tokens"]]


@pytest.mark.needs("next-n")
def test_init_refuses_null_arguments(driver):
    """`mtp_init` gives NULL for each null argument, and a handle otherwise."""
    assert driver.abi(INIT)[0]["handle"], "mtp_init gives NULL for sound arguments"

    for name in ("model", "ctx", "cparams"):
        assert not driver.abi(INIT | {"null": [name]})[0]["handle"], f"a null {name} gave a handle"


@pytest.mark.needs("no-next-n")
@pytest.mark.models("attention")
def test_init_refuses_a_model_without_next_n(ik, model):
    """`mtp_init` gives NULL for a model that has no NextN layer."""
    driver = ik.driver(model, mtp=False)

    assert not driver.abi(INIT)[0]["handle"], "a model with no NextN layer gave a handle"


@pytest.mark.needs("next-n")
def test_temperature_up_to_zero_is_greedy(driver):
    """`temp` 0 and below give one output, and a high one gives another."""
    zero, negative, hot = (tokens(steps(driver, 24, temp=temp))[:24] for temp in (0.0, -1.0, 9.0))

    assert zero == negative == tokens(steps(driver, 24))[:24], f"temp 0 gives {zero}, but temp -1 gives {negative}"
    assert hot != zero, "temp is ignored: 9 gives the greedy tokens"


@pytest.mark.needs("next-n")
def test_defaults_and_p_min(driver):
    """`n_min` below 0 and `mtp_heads` up to 0 take defaults; `p_min` 0 is a value, and cuts no draft short."""
    explicit = steps(driver, n_min=0, mtp_heads=1, p_min=0.0)
    assert steps(driver, n_min=-1, mtp_heads=0, p_min=0.0) == explicit, "the defaults differ from n_min 0, mtp_heads 1"

    # A probe's drafts have a probability of 1 after rounding, so only a p_min above that cuts them.
    eager, shy = (sum(step["accepted"] for step in run) for run in (explicit, steps(driver, p_min=2.0)))
    assert eager > shy, f"p_min 0 had {eager} drafts accepted and p_min 2 had {shy}: 0 was not taken as a value"


@pytest.mark.needs("next-n")
def test_begin_returns_the_length(driver):
    """`mtp_begin` returns the prompt's length, also past one batch, and -1 for a null or empty prompt."""
    bad = [BEGIN | {"null": ["handle"]}, BEGIN | {"null": ["prompt"]}, BEGIN | {"prompt": []}]

    statuses = [result["status"] for result in driver.abi(INIT, *bad, BEGIN, n_batch=16)[1:]]

    expected = [INVALID] * 3 + [len(driver.tokenize(PROMPT))]
    assert statuses == expected, f"mtp_begin returned {statuses}, not {expected}"


@pytest.mark.needs("next-n")
def test_each_token_is_emitted_once(driver):
    """The first step emits `n_accepted + 2` tokens and later ones `n_accepted + 1`, with at most `n_max` accepted."""
    results = steps(driver, 12, n_max=3)
    engaged(any(step["accepted"] for step in results), "no draft was accepted")

    for index, step in enumerate(results):
        emitted, expected = len(step["tokens"]), step["accepted"] + (1 if index else 2)
        assert emitted == expected, f"step {index} emitted {emitted} tokens with {step['accepted']} drafts accepted"
        assert step["accepted"] <= 3, f"step {index} accepted {step['accepted']} drafts, but n_max is 3"


@pytest.mark.needs("next-n")
def test_step_refuses_null_arguments(driver):
    """`mtp_step` returns -1 for each null argument, and leaves the state alone."""
    bad = [STEP | {"null": [name]} for name in ("handle", "out", "n_out", "n_accepted")]

    *refused, first = driver.abi(INIT, BEGIN, *bad, STEP)[2:]

    assert (statuses := [step["status"] for step in refused]) == [INVALID] * 4, f"mtp_step returned {statuses}"
    assert first == steps(driver, 1)[0], "a refused step moved the state"


@pytest.mark.needs("next-n")
def test_small_buffer_is_an_error(driver):
    """With too small a `cap`, `mtp_step` returns -2 and writes nothing past it; `n_max + 2` is enough."""
    short = driver.abi(INIT, BEGIN, STEP | {"cap": 1})[-1]
    enough = driver.abi(INIT | {"mtp": {"n_max": 3}}, BEGIN, *[STEP | {"cap": 5}] * 8)[2:]

    assert short["status"] == NO_ROOM and len(short["tokens"]) <= 1, f"with room for one token, the step gave {short}"
    assert all(step["status"] == OK for step in enough), "n_max + 2 slots were not enough"


@pytest.mark.disruptive
def test_free_accepts_null(ik):
    """`mtp_free` and `string_free` accept NULL: the driver lives to answer the next call."""
    convert = {"call": "json_schema_to_grammar"}  # frees its output, which is NULL after an error

    results = ik.driver(mtp=False).abi({"call": "mtp_free"}, convert, convert | {"schema": "{}"})

    assert results[-1]["status"] == OK, f"the call after freeing NULL gave {results[-1]}"


def test_schema_errors_leave_no_grammar(ik):
    """`json_schema_to_grammar` returns -1 for null and -3 for bad JSON, and its output is NULL then."""
    calls = [{"call": "json_schema_to_grammar", "schema": schema} for schema in (None, "{not json")]

    results = [(result["status"], result["grammar"]) for result in ik.driver(mtp=False).abi(*calls)]

    assert results == [(INVALID, None), (EXCEPTION, None)], f"json_schema_to_grammar returned {results}"
