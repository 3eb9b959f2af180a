"""The official clients work against each chat route, with their stream helpers and their typed models."""

import json

import pytest

from pinproof.checks import Unsupported, expect
from pinproof.checks.chat import (
    OBAN,
    TIDE,
    Call,
    Chat,
    Turn,
    anthropic_client,
    assert_same_turn,
    calling,
    openai_client,
    ours,
    user,
)

pytestmark = pytest.mark.needs("probe", "launch")
CASE = calling(OBAN, content="One moment.", thought="Look it up.")
FUNCTION = TIDE.wire["function"]
WAYS = pytest.mark.parametrize("way", ["plain", "stream"])


@pytest.fixture
def chat(engine):
    return Chat(engine, ours("json-calls"))


def dictated(chat, turn):
    """A last message that makes the model write the turn. What follows it in the prompt does not depend on its role."""
    return chat.playing(chat.template.dialect.script(turn, [TIDE]), [TIDE])["messages"][0]["content"]


def send(chat, way, create, stream, final, **request):
    request["model"] = "probe"
    if way == "plain":
        return create(**request)
    with stream(**request) as events:
        return getattr(events, final)()


@WAYS
def test_chat_completions(chat, way):
    """The openai client gets a thought, content and a tool call, and the tool's result reaches the model."""
    with openai_client(chat.server.endpoint) as client:
        route, tools = client.chat.completions, [{"type": "function", "function": FUNCTION | {"strict": True}}]
        ways = chat, way, route.create, route.stream, "get_final_completion"
        messages = [user(dictated(chat, CASE.turn))]

        message = send(*ways, messages=messages, tools=tools).choices[0].message

        calls = tuple(Call.parsed(call.function.name, call.function.arguments) for call in message.tool_calls or ())
        assert_same_turn(Turn(message.content or "", getattr(message, "reasoning_content", ""), calls), CASE.turn)
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": dictated(chat, Turn("Noon"))}
        last = send(*ways, messages=[*messages, message, result], tools=tools).choices[0].message
        assert_same_turn(Turn(last.content or ""), Turn("Noon"))


def test_typed_content(chat):
    """The openai client's `parse` gets a reply that fits the caller's class, even if the model wants another value."""
    from typing import Literal

    import pydantic

    class Tide(pydantic.BaseModel):
        port: Literal["Oban", "Wick"]

    messages = chat.wanting('{"port": "Obax"}', response_format={"type": "json_object"})["messages"]
    with openai_client(chat.server.endpoint) as client:
        message = (
            client.chat.completions.parse(model="probe", messages=messages, response_format=Tide).choices[0].message
        )

        assert message.parsed == Tide(port="Oban"), f"the content is {message.content!r}"


@WAYS
def test_responses(chat, way):
    """On /v1/responses, the openai client gets a thought, content and a tool call, and the result reaches the model."""
    with openai_client(chat.server.endpoint) as client:
        route, tools = client.responses, [{"type": "function", **FUNCTION}]
        ways = chat, way, route.create, route.stream, "get_final_response"
        items = [user(dictated(chat, CASE.turn))]

        response = send(*ways, input=items, tools=tools)

        thought = "".join(part.text for item in response.output if item.type == "reasoning" for part in item.content)
        made = [item for item in response.output if item.type == "function_call"]
        calls = tuple(Call.parsed(item.name, item.arguments) for item in made)
        assert_same_turn(Turn(response.output_text, thought, calls), CASE.turn)
        result = {"type": "function_call_output", "call_id": made[0].call_id, "output": dictated(chat, Turn("Noon"))}
        last = send(*ways, input=[*items, *response.output, result], tools=tools)
        assert_same_turn(Turn(last.output_text), Turn("Noon"))


@WAYS
@pytest.mark.parametrize("thought", ["", "Look it up."], ids=["call", "thought"])
def test_messages(chat, thought, way):
    """On /v1/messages, the anthropic client gets a thought, content and a tool call, and can send the result back."""
    turn = Turn(CASE.turn.content, thought, CASE.turn.calls)
    tools = [{"name": TIDE.name, "description": FUNCTION["description"], "input_schema": TIDE.parameters}]
    with anthropic_client(chat.server.endpoint) as client:
        ways = chat, way, client.messages.create, client.messages.stream, "get_final_message"
        messages = [user(dictated(chat, turn))]

        reply = send(*ways, messages=messages, tools=tools, max_tokens=200)

        assert_same_turn(turn_of(reply), turn)
        assert reply.stop_reason == "tool_use", f"a reply with a call has the stop_reason {reply.stop_reason}"
        result = {"type": "tool_result", "tool_use_id": reply.content[-1].id, "content": dictated(chat, Turn("Noon"))}
        messages += [{"role": "assistant", "content": reply.content}, user([result])]
        assert_same_turn(turn_of(send(*ways, messages=messages, tools=tools, max_tokens=200)), Turn("Noon"))


def turn_of(reply):
    said = {kind: "".join(getattr(b, kind) for b in reply.content if b.type == kind) for kind in ("text", "thinking")}
    calls = tuple(Call(block.name, block.input) for block in reply.content if block.type == "tool_use")
    return Turn(said["text"], said["thinking"], calls)


OPTIONAL = {
    "chat/completions": "frequency_penalty logit_bias logprobs max_completion_tokens max_tokens metadata n "
    "parallel_tool_calls presence_penalty reasoning_effort response_format seed stop store stream stream_options "
    "temperature tool_choice tools top_logprobs top_p user",
    "responses": "include instructions max_output_tokens metadata parallel_tool_calls previous_response_id reasoning "
    "store stream temperature text tool_choice tools top_p truncation",
    "messages": "metadata stop_sequences stream system temperature thinking tool_choice tools top_k top_p",
}


@pytest.mark.disruptive
@pytest.mark.parametrize("route", OPTIONAL, ids=lambda route: route.replace("/", "_"))
def test_null_is_taken_for_an_optional_field(chat, route):
    """A request with `null` in an optional field gets the same reply as one without that field."""
    messages = chat.wanting("Noon")["messages"]
    body = {"input": messages} if route == "responses" else {"messages": messages, "max_tokens": 20}

    def answered(**fields):
        reply = chat.server.endpoint.send("POST", f"/v1/{route}", body | fields)
        if reply.status == 404:
            raise Unsupported(f"this build does not serve /v1/{route}")
        return reply.status == 200 and '"Noon"' in json.dumps(reply.json())

    assert answered(), "the request is not answered even with no null in it"
    refused = [field for field in OPTIONAL[route].split() if not answered(**{field: None})]

    expect(not refused, f"null is not taken for {', '.join(refused)}.", f"null-refused: {', '.join(refused)}")
