"""LLMOS's loop of tool calls keeps the promises of its loop of instructions, under its own launch line."""

from itertools import pairwise

import pytest

from pinproof.checks import Refused, engaged, expect
from pinproof.checks.chat import Call, Chat, Tool, Turn, ours, user
from pinproof.errors import TOKENS

pytestmark = pytest.mark.needs("probe", "launch")
# Less what pinproof sets itself: the model, the context, one slot, the layers and --jinja.
LINE = ("--override-tensor", "ffn_.*_exps=CPU", "--cache-reuse", "256", "-b", "512", "-ub", "512", "--no-webui")
RESULT = {
    "type": "object",
    "properties": {"result": {"type": "string", "enum": ["done", "failed"]}},
    "required": ["result"],
}
TOOLS = (Tool("finish", RESULT),)


@pytest.fixture
def loop(engine):
    chat = Chat(engine, ours("json-calls"), LINE)
    with chat.judging():
        chat.require_calls()
    return chat


def finishing(chat, arguments, **fields):
    return chat.playing(chat.template.dialect.script(Turn(calls=(Call("finish", arguments),)), TOOLS), TOOLS, **fields)


@pytest.mark.parametrize("wish", [{}, {"result": ""}, {"result": None}], ids=["absent", "blank", "null"])
def test_final_call_is_never_empty(loop, wish):
    """The schema of an agent's final tool call keeps the model from returning an empty result."""
    control = loop.ask(finishing(loop, {"result": "done"})).turn.calls
    engaged(control == (Call("finish", {"result": "done"}),), f"the model does not write a sound call: {control}")

    answer = loop.ask(finishing(loop, wish, tool_choice="required"))

    empty = [
        call for call in answer.turn.calls if isinstance(call.arguments, dict) and not call.arguments.get("result")
    ]
    expect(not empty or answer.finish == "length", f"the task ends with {empty}", "empty-result")


@pytest.mark.promise("cache")
def test_only_the_new_turns_are_evaluated(loop, fresh_text):
    """As calls and their results are appended, what the last prompt held is not evaluated again."""
    messages, answers = [user(fresh_text() + "Count the nets.")], []
    for step in range(3):
        answers.append(loop.ask({"messages": messages, "tools": [tool.wire for tool in TOOLS], "max_tokens": 1}))
        call = {"id": f"call{step}0000", "type": "function", "function": {"name": "finish", "arguments": "{}"}}
        messages = [
            *messages,
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "Go on."},
        ]

    for before, after in pairwise(answers):
        again = after.evaluated_tokens - (after.prompt_tokens - before.prompt_tokens)
        expect(again <= 8, f"{again} tokens of the last prompt were evaluated again", "cache-not-reused", again, TOKENS)


@pytest.mark.promise("fail_closed")
def test_call_that_is_cut_off_is_not_a_call(loop):
    """A call that the token limit cuts is an error, or ends with `length`, so the loop does not run half of it."""
    body = finishing(loop, {"result": "done"})
    whole = loop.ask(body)
    engaged(whole.finish == "tool_calls", f"the whole call ends with {whole.finish}")

    try:
        cut = loop.ask(body | {"max_tokens": whole.generated - 6})
    except Refused:
        return

    expect(cut.finish == "length", f"half a call ends with {cut.finish}: {cut.turn.calls}", "half-a-call")
