"""Each reasoning field and flag does what it says, or is refused."""

import pytest

from pinproof.checks import Unsupported, expect
from pinproof.checks.chat import Case, Chat, Turn, assert_adds_up, ours, upstream, user

pytestmark = pytest.mark.needs("probe", "launch")
THOUGHT = "Check the table, then check it again."
# The model opens the thought in the first, and the generation prompt does in the second.
THINKERS = pytest.mark.parametrize("template", [ours("json-calls"), upstream("Qwen3.5-4B")], ids=lambda each: each.id)


def thinking(engine, template):
    """The control: with nothing set, the thought comes back as one. Gives what the model writes."""
    chat = Chat(engine, template)
    script = chat.script(Case(Turn("Noon", THOUGHT)))
    turn = chat.ask(chat.wanting(script.text)).turn
    assert "Noon" in turn.content + turn.thought, f"the answer is lost\n{turn}"
    if turn.thought.strip() != THOUGHT:
        raise Unsupported(f"this build does not return the template's thoughts: {turn}")
    return script.text


@THINKERS
@pytest.mark.parametrize("way", ["flag", "field"])
def test_reasoning_format_none(engine, template, way):
    """With the reasoning format `none`, the model's thought stays in the content."""
    text = thinking(engine, template)
    chat = Chat(engine, template, ("--reasoning-format", "none") if way == "flag" else ())
    body = chat.wanting(text, **({"reasoning_format": "none"} if way == "field" else {}))

    answer = chat.ask(body)

    expect(
        THOUGHT in answer.turn.content and not answer.turn.thought,
        f"the thought is taken out\n{answer.turn}",
        "thought-taken-out",
    )
    assert_adds_up(chat.stream(body), plain=answer)


@THINKERS
@pytest.mark.parametrize(
    "flags",
    [("--reasoning-budget", "0"), ("--reasoning", "off"), ("--chat-template-kwargs", '{"enable_thinking": false}')],
    ids=lambda flags: flags[0][2:],
)
def test_thinking_is_switched_off(engine, template, flags):
    """With thinking switched off, the prompt closes the thought or the server keeps the model from thinking."""
    text, chat = thinking(engine, template), Chat(engine, template, flags)

    if not chat.prompt({"messages": [user("When?")]}).rstrip().endswith("</think>"):
        turn = chat.ask(chat.wanting(text)).turn

        assert turn != Turn(), "the reply is empty"
        expect(len(turn.thought.strip()) <= 1, f"the model still thinks\n{turn}", "still-thinks")


@THINKERS
@pytest.mark.parametrize("way", ["flag", "field"])
def test_reasoning_budget_cuts_the_thought(engine, template, way):
    """A reasoning budget of 8 tokens ends the thought after about 8 tokens."""
    text = thinking(engine, template)
    chat = Chat(engine, template, ("--reasoning-budget", "8") if way == "flag" else ())

    thought = chat.ask(chat.wanting(text, **({"thinking_budget_tokens": 8} if way == "field" else {}))).turn.thought

    if way == "field" and thought.strip() == THOUGHT:
        raise Unsupported("this build does not know thinking_budget_tokens")
    assert 5 <= len(thought) <= 11 and THOUGHT.startswith(thought.strip()), f"a budget of 8 leaves {thought!r}"
