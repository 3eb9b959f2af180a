"""`tool_choice`, `parallel_tool_calls` and `response_format` do what they say to a model that wants otherwise."""

# ruff: noqa: F811 - an imported fixture is also an argument

import json

import pytest

from pinproof.checks import Unsupported, Violation, expect, or_400
from pinproof.checks.chat import (  # noqa: F401
    CASES,
    SLOT,
    TIDE,
    Case,
    Chat,
    Tool,
    Turn,
    Underivable,
    assert_adds_up,
    calling,
    chat,
    object_schema,
    ours,
    pytest_generate_tests,
    user,
)
from pinproof.checks.judges import schema_judge

pytestmark = pytest.mark.needs("probe", "launch")
PORTS = object_schema({"port": {"type": "string", "enum": ["Oban", "Wick"]}})
FORMAT = {"type": "json_schema", "json_schema": {"name": "port", "schema": PORTS}}


def assert_fits(text, schema, what):
    if fault := schema_judge(schema)(text):
        raise Violation(
            f"{what} not fit the schema\n{text!r:.200}: {fault:.200}",
            code=f"outside-schema: {fault.partition(':')[0].partition(' (')[0]}",
        )


def test_tool_choice_none(chat):
    """With `tool_choice: none` no call comes back, although the model writes one."""
    with chat.judging():
        chat.require_calls()
        case = CASES["call"]
        body = chat.playing(chat.script(case), case.tools, tool_choice="none")

        answer = chat.ask(body)

        assert answer.generated > 5, "the model did not get to write its call"
        expect(not answer.turn.calls, f"tool_choice is none, but a call comes back\n{answer.turn}", "call-despite-none")


def test_tool_choice_required(chat):
    """With `tool_choice: required`, the reply has a tool call even if the model wants to answer and stop."""
    with chat.judging():
        chat.require_calls()
        call, tools = chat.script(calling({"port": "Oban"})), [Tool(TIDE.name, PORTS)]
        arguments = {"enable_thinking": call.thinking}
        # It gets to the call only if it is not allowed to stop.
        start = call.text[: call.text.find("</think>") + 8] if "</think>" in call.text else ""
        body = chat.wanting(start, call.text[len(start) :], tools=tools, chat_template_kwargs=arguments)
        assert not chat.ask(body).turn.calls, "a call comes back that the model did not write"

        answer = chat.ask(body | {"tool_choice": "required"})

        if not answer.turn.calls and answer.finish == "length":
            raise Underivable("the model was kept from stopping, but did not find its way to a call")
        expect(answer.turn.calls, f"tool_choice is required, but no call comes back\n{answer.turn}", "no-call")


def test_tool_choice_by_name(engine):
    """A `tool_choice` that names a tool gets that tool or a refusal, never another tool."""
    chat, case = Chat(engine, ours("json-calls")), calling({"port": "Oban"})
    chat.require_calls()
    tools = [*case.tools, Tool("tide_chart", PORTS)]
    body = chat.playing(chat.script(case), tools)

    with or_400():
        turn = chat.ask(body | {"tool_choice": {"type": "function", "function": {"name": "tide_chart"}}}).turn

        expect(
            [call.name for call in turn.calls] == ["tide_chart"],
            f"the named tool is not the one called\n{turn}",
            "other-tool",
        )


@pytest.mark.parametrize("source", ["no-tools", "chatml"])
def test_required_call_on_a_template_with_no_tools(engine, source):
    """If the template has no tools, `tool_choice: required` is refused or calls a tool that the prompt names."""
    chat = Chat(engine, ours("no-tools"), ("--chat-template", "chatml") if source == "chatml" else ())
    chat.round_trip(CASES["answer"])
    wanted = json.dumps({"tool_call": {"name": TIDE.name, "arguments": {"port": "Oban"}}})

    with or_400():
        body = chat.wanting(wanted, tools=[Tool(TIDE.name, PORTS)], tool_choice="required")

        expect(
            TIDE.name in chat.prompt(body),
            "a call is required, but the tool is not in the prompt",
            "tool-not-in-prompt",
        )
        assert (turn := chat.ask(body).turn).calls, f"a call is required, but none comes back\n{turn}"


def test_parallel_calls_off(chat):
    """With `parallel_tool_calls: false`, only one tool call comes back even if the model wants to write two."""
    with chat.judging():
        chat.require_calls()
        case = CASES["two_calls"]

        calls = chat.ask(chat.playing(chat.script(case), case.tools, parallel_tool_calls=False)).turn.calls

        expect(
            calls == case.turn.calls[:1],
            f"parallel_tool_calls is false, but {len(calls)} calls come back\n{calls}",
            f"calls-returned: {len(calls)}",
        )


@pytest.mark.parametrize("wish", ["value", "tool"])
def test_model_cannot_break_the_tools_schema(chat, wish):
    """A model cannot give a tool an argument that breaks its schema, or call a tool that was not offered."""
    with chat.judging():
        chat.require_calls()
        wanted = calling({"port": "Oban"}, name="tide_tablx") if wish == "tool" else calling({"port": "Obax"})

        turn = chat.ask(chat.playing(chat.script(wanted), [Tool(TIDE.name, PORTS)])).turn

        assert turn != Turn(), "the reply is empty"
        for call in turn.calls:
            expect(call.name == TIDE.name, f"a tool that was not offered is called\n{call}", "tool-not-offered")
            assert_fits(json.dumps(call.arguments), PORTS, "the arguments do")


def spellings(text):
    """Some servers make a model put JSON in a code block, and take it out again."""
    return text, f"```json\n{text}\n```"


def test_response_format_holds(chat):
    """A reply fits the `json_schema` in `response_format`, streamed or not, even if the model wants another value."""
    with chat.judging():
        for text in spellings('{"port": "Obax"}'):
            body = chat.playing(chat.script(Case(Turn(text))), response_format=FORMAT)
            if (answer := chat.ask(body)).finish != "length":
                break
        else:
            raise Underivable("the server makes the model write something else first")

        assert_fits(answer.turn.content, PORTS, "the content does")
        assert_adds_up(chat.stream(body), plain=answer)


def test_json_written_at_once_is_content(chat):
    """Under `json_object`, JSON that the model writes with no thought before it comes back as the content."""
    with chat.judging():
        chat.script(CASES["answer"])
        for text in spellings(wanted := '{"n": 7}'):
            answer = chat.ask(chat.wanting(text, response_format={"type": "json_object"}))
            if answer.finish != "length" and (answer.generated <= len(text) + 1 or wanted in answer.turn.content):
                break
        else:  # it is as sound to make the model close its thought first
            answer = chat.ask(chat.playing(chat.script(Case(Turn(wanted))), response_format={"type": "json_object"}))
            if answer.finish == "length":
                raise Underivable("the server makes the model write something else first")

        where = "in the thought" if '"n"' in answer.turn.thought else "lost"
        expect(
            answer.turn.content.strip() == wanted,
            f"the JSON is {where}\n{answer.turn}",
            "content-lost" if where == "lost" else "content-in-thought",
        )


def test_prefill_beside_response_format(chat):
    """A server that accepts a prefill and a `response_format` separately also accepts them together."""
    with chat.judging():
        messages = [user(SLOT), {"role": "assistant", "content": '{"port":'}]
        options = {"max_tokens": 24, "chat_template_kwargs": {"enable_thinking": False}}
        body = chat.wanting(' "Oban"}', messages=messages, **options)
        if "Oban" not in str(chat.ask(body).turn):
            raise Unsupported("the model's continuation of a prefill does not come back")

        assert chat.ask(body | {"response_format": FORMAT}).generated > 1, "nothing was generated"
