"""The LLMOS client gives one valid instruction a step."""

import json

import pytest
from hypothesis import strategies as st

from pinproof.checks import Pcb, assert_valid_instruction, engaged, given, goals, seeds, want
from pinproof.checks.judges import DEVICE_ERROR, SCHEMA_FAILURE
from pinproof.checks.probes import EMPTY_RESULTS


def test_trigger_switches_the_grammar_on(llmos, scripted_server):
    """The LLMOS client's first request is constrained, so a model that wants a null result cannot write one."""
    engaged(":null" in scripted_server.complete(want("null")).text, "the model does not want a null result")

    step = llmos(scripted_server).step(Pcb(want("null")))

    written = step.replies[0]["content"]
    triggers = json.dumps(step.requests[0].get("grammar_triggers"))
    assert ":null" not in written, (
        f"the grammar never switched on, with the triggers {triggers}: the model wrote {written!r}"
    )


@given(12, script=st.sampled_from(list(EMPTY_RESULTS)), goal=goals(), seed=seeds())
def test_step_never_returns_an_empty_result(llmos, scripted_server, script, goal, seed):
    """The LLMOS client always gets a RETURN with a real result, even from a model that wants to return nothing."""
    step = llmos(scripted_server, seed=seed).step(Pcb(want(script) + goal))

    assert_valid_instruction(step.instruction)
    assert step.result not in (DEVICE_ERROR, SCHEMA_FAILURE), f"the client gave up: {step.instruction}"


def test_falsy_results_are_results(llmos, scripted_server):
    """The LLMOS client passes the results 0 and false on to its caller."""
    for script, expected in (("zero", 0.0), ("false", False)):
        step = llmos(scripted_server).step(Pcb(want(script)))

        assert step.result is not None and repr(step.result) == repr(expected), f"{expected} became {step.instruction}"


@pytest.mark.parametrize("script", ["prose", "endless-prose"])
def test_reply_without_an_instruction_is_retried_eagerly(llmos, scripted_server, script):
    """If a reply has prose and no instruction, the LLMOS client retries with the grammar on from the first token."""
    engaged("{" not in scripted_server.complete(want(script), 48).text, "the model writes a brace by itself")

    step = llmos(scripted_server).step(Pcb(want(script)))

    assert step.result not in (DEVICE_ERROR, SCHEMA_FAILURE), (
        f"no eager retry forced an instruction: {step.instruction}"
    )
    assert_valid_instruction(step.instruction)


@pytest.mark.disruptive
def test_brace_in_the_reasoning_does_no_harm(llmos, scripted_server):
    """A token such as ` {}` before an LLMOS instruction neither triggers the grammar early nor aborts the server."""
    engaged(" {}" in scripted_server.complete(want("braces"), 48).text, "the model writes no brace in its reasoning")

    step = llmos(scripted_server).step(Pcb(want("braces")))

    assert step.instruction == {"op": "PLAN", "args": {"text": "look around"}}, f"the step gave {step.instruction}"


def test_dropped_grammar_is_not_trusted(llmos, scripted_server):
    """If the server ignores the grammar, the LLMOS client itself refuses a RETURN that has no result."""
    rig = llmos(scripted_server)

    def drop_the_grammar(request):
        kept = {key: value for key, value in request.json.items() if not key.startswith("grammar")}
        request.body = json.dumps(kept).encode()
        return rig.forward(request)

    rig.fault = drop_the_grammar
    for script in ("no-args", *EMPTY_RESULTS):
        step = rig.step(Pcb(want(script)))

        assert_valid_instruction(step.instruction)
        assert step.result == SCHEMA_FAILURE, f"an empty RETURN became {step.instruction}"


def test_missing_grammar_file_is_refused(llmos, server, tmp_path):
    """The LLMOS client gives an error at once if its grammar file is missing or empty."""
    (tmp_path / "empty.gbnf").touch()
    for name in ("missing.gbnf", "empty.gbnf"):
        try:
            llmos(server, grammar_path=str(tmp_path / name))
        except (OSError, ValueError, RuntimeError):
            continue
        pytest.fail(f"the client accepted {name} as its grammar")


@pytest.mark.models("attention")
@given(3, goal=goals(), seed=seeds())
def test_any_model_yields_an_instruction(llmos, engine, model, goal, seed):
    """The LLMOS client returns a valid instruction, even from a model that was not trained to write one."""
    step = llmos(engine.server(model), seed=seed, num_predict=24).step(Pcb(goal))

    assert step.result != DEVICE_ERROR, f"the server is sound, yet the step gave {step.instruction}"
    assert_valid_instruction(step.instruction)
