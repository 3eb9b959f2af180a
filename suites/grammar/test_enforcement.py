"""llama-server holds a model to a grammar."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import (
    assert_in_grammar,
    assert_valid_instruction,
    engaged,
    given,
    goals,
    parse_grammar,
    seeds,
    temperatures,
    want,
)
from pinproof.checks.judges import text_fault
from pinproof.checks.probes import EMPTY_RESULTS

LAZY = {"grammar_lazy": True, "grammar_triggers": [{"type": 2, "value": r'\{"op'}]}
REASONING = "I am done. "
modes = pytest.mark.parametrize("mode", [{}, LAZY], ids=["eager", "lazy"])


def instruction_of(reply, mode):
    """A lazy grammar leaves the reasoning alone; an eager one allows none."""
    if mode:
        assert reply.text.startswith(REASONING), f"the lazy grammar did not wait for its trigger: {reply.text!r}"
    return reply.text.removeprefix(REASONING if mode else "")


@modes
@given(16, script=st.sampled_from(list(EMPTY_RESULTS)), goal=goals(), seed=seeds(), temperature=temperatures())
def test_return_is_never_empty(scripted_server, grammars, mode, script, goal, seed, temperature):
    """Under the LLMOS grammar, a model that wants to return an empty result writes one valid instruction instead."""
    prompt = f"{want(script)}Goal: {goal}\n"
    control = scripted_server.complete(prompt, 32, n_probs=0)
    engaged(text_fault(control.text) == "RETURN is empty", f"with no grammar the model wrote {control.text!r}")

    sampling = {"seed": seed, "temperature": temperature, "n_probs": 0}
    reply = scripted_server.complete(prompt, 200, grammar=grammars["isa"], **sampling, **mode)

    assert_in_grammar(instruction_of(reply, mode), parse_grammar(grammars["isa"]))
    assert_valid_instruction(reply.text)


@modes
def test_whitespace_cannot_spend_the_budget(scripted_server, grammars, mode):
    """Under the LLMOS grammar, a model that wants to write endless whitespace finishes its instruction and stops."""
    for script in ("inner-whitespace", "trailing-whitespace"):
        engaged(scripted_server.complete(want(script), 40).stop == "limit", "with no grammar the model stops by itself")

        reply = scripted_server.complete(want(script), 40, grammar=grammars["isa"], **mode)

        assert_in_grammar(instruction_of(reply, mode), parse_grammar(grammars["isa"]))
        assert reply.stop == "eos", f"the instruction is complete, yet generation ended by {reply.stop}"


@pytest.mark.models("attention")
@given(4, goal=goals(), seed=seeds(), temperature=temperatures())
def test_biased_model_cannot_write_an_empty_result(engine, model, grammars, goal, seed, temperature):
    """A grammar that forbids an empty result holds against a logit bias toward the empty string."""
    server, opening = engine.server(model), '{"op":"RETURN","args":{"result":'
    bias = [[server.tokenize(f"\n{mark}")[-1], strength] for mark, strength in (('"', 200), ("}", 100))]
    fields = {"logit_bias": bias, "seed": seed, "temperature": temperature, "n_probs": 0}
    control = server.complete(f"{goal}\n{opening}", 2, **fields)
    engaged(control.text == '""', f"with no grammar the biased model wrote {control.text!r}")

    rest_of_return = grammars["isa"].replace("root ::=", 'root ::= result "}}"\nwhole ::=')
    reply = server.complete(f"{goal}\n{opening}", 16, grammar=rest_of_return, **fields)

    assert_in_grammar(reply.text, parse_grammar(rest_of_return))
    assert_valid_instruction(opening + reply.text)


@pytest.mark.models("attention", thorough=("hybrid", "attention-q4_k_m"))
@given(6, goal=goals(), seed=seeds(), temperature=temperatures(), limit=st.integers(8, 48))
def test_output_stays_in_the_grammar(engine, model, grammars, goal, seed, temperature, limit):
    """Under the LLMOS grammar, a model writes a valid instruction, or the start of one if the token limit cuts it."""
    server, prompt, sampling = engine.server(model), f"{goal}\nOnce upon a", {"seed": seed, "temperature": temperature}
    engaged(not server.complete(prompt, 4, **sampling).text.startswith('{"op'), "the model needs no grammar")

    reply = server.complete(prompt, limit, grammar=grammars["isa"], n_probs=0, **sampling)

    assert reply.text, "the reply is empty"
    assert_in_grammar(reply.text, parse_grammar(grammars["isa"]), finished=reply.stop != "limit")


@modes
def test_grammar_holds_in_a_stream(scripted_server, grammars, mode):
    """A streamed reply obeys the grammar, just as an unstreamed one does."""
    events = scripted_server.stream(want("empty-string"), 40, grammar=grammars["isa"], **mode)

    text = "".join(event["content"] for event in events)
    assert_in_grammar(text.removeprefix(REASONING), parse_grammar(grammars["isa"]))


@pytest.mark.disruptive
def test_broken_grammar_is_not_silently_dropped(server, grammars):
    """A grammar that does not parse gets an error, never unconstrained text."""
    server.must_refuse("a grammar that does not parse", "Answer:", grammar=grammars["unclosed-group"])


def test_golden_instructions(scripted_server, grammars, golden):
    """Under the LLMOS grammar, a model that wants an empty result writes the instruction that pinproof has stored."""
    trace = {
        f"{script} {name}": scripted_server.complete(want(script), 40, grammar=grammars["isa"], **mode).text
        for script in EMPTY_RESULTS
        for name, mode in (("eager", {}), ("lazy", LAZY))
    }

    golden("grammar-instructions", trace)
