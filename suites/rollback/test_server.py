"""llama-server rolls its cache back between questions about one state."""

import pytest

from pinproof.checks import assert_reused, assert_same_answers, assert_same_prediction, given, prose, questions
from pinproof.checks.judges import systemone


@pytest.mark.models("attention", "hybrid", "sliding")
@given(2, state=prose(8, 16), asked=questions(2, 3))
def test_question_sees_the_state_alone(engine, model, state, asked):
    """An earlier question about the same text does not change the answer to the next one."""
    server = engine.server(model)
    prompts = [prompt for question in asked.values() for prompt in systemone.job_prompts(state, question, "")[:2]]
    replies = [server.complete(prompt, 3) for prompt in prompts]

    head = len(server.tokenize(systemone.evidence(state, ""), start=True)) - 1
    for prompt, warm in zip(prompts[1:], replies[1:], strict=True):
        # A recurrent or windowed model may have to start again; what it may not do is keep the last question.
        assert_reused(warm, at_least=head if server.can_cut_back else 0, at_most=warm.prompt_tokens - 1)
        assert_same_prediction(warm, reference=server.cold(prompt, 3))


@pytest.mark.needs("probe")
@pytest.mark.parametrize("probe", ["attention", "hybrid"])
@given(3, state=prose(3, 12), texts=questions(2, 3))
def test_native_route_agrees_with_the_proxy(engine, run_resources, probe, state, texts):
    """A build's own /v1/systemone gives the same probability of yes as the jev proxy, on the same model and prompt."""
    native = engine.native_systemone(probe)
    asked = {name: {"type": "noul", "instructions": question["instructions"]} for name, question in texts.items()}

    expected = run_resources.proxy_on(engine).proxy(probe).ask(state, asked)

    assert_same_answers(native.ask(state, asked), reference=expected, source="from our proxy")
