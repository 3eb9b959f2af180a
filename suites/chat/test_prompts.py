"""The prompt is what Python's Jinja2 renders, and an agent's growing prompt is not evaluated twice."""

# ruff: noqa: F811 - an imported fixture is also an argument

import pytest

from pinproof.checks import Violation, expect
from pinproof.checks.chat import (  # noqa: F401
    CONVERSATIONS,
    OBAN,
    TIDE,
    Call,
    Chat,
    Conversation,
    Turn,
    Underivable,
    call_id,
    chat,
    first_difference,
    prompt_fault,
    pytest_generate_tests,
    result,
    shared_length,
    upstream,
    user,
)
from pinproof.errors import TOKENS

pytestmark = pytest.mark.needs("probe", "launch")
_KEEPS_THOUGHTS = "supports_preserve_reasoning"


def test_server_starts(chat):
    """The server starts with the chat template, and generates text."""
    with chat.judging(basic=True):
        chat.assert_model_writes()


def test_server_starts_with_upstream_template_that_takes_no_plain_text(engine):
    """The server starts with a template that refuses its sample conversations, as TranslateGemma's does."""
    Chat(engine, upstream("google-translategemma-4b-it")).assert_model_writes()


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_prompt_is_the_templates(chat, name):
    """The server builds the prompt that Jinja2 builds from the template."""
    conversation = CONVERSATIONS[name]
    with chat.judging(basic=name == "plain"):
        if name == "arguments":
            conversation = conversation.leaving(chat.template.dialect.defaults)
        if conversation.tools:
            chat.template.dialect.habits  # noqa: B018 - raises if the template knows no calls
        right = conversation.prompts(chat.template.dialect)
        # Upstream keeps earlier thoughts by default where it reports that the template can.
        if name == "earlier_thoughts" and chat.server.properties.get("chat_template_caps", {}).get(_KEEPS_THOUGHTS):
            right += conversation.keeping_thoughts().prompts(chat.template.dialect)

        prompt = chat.prompt(conversation.request)

        # Rendered again, in case the date in it has just changed.
        if prompt not in right and prompt not in conversation.prompts(chat.template.dialect):
            nearest = max(right, key=lambda each: shared_length(each, prompt))
            spacing = any("".join(each.split()) == "".join(prompt.split()) for each in right)
            part = "white space" if spacing else "text"
            raise Violation(
                f"the prompt's {part} is not the template's\n{first_difference(prompt, nearest)}",
                code=prompt_fault(prompt, nearest),
            )


def test_agent_loop_reuses_the_cache(chat, fresh_text):
    """As tool calls and results are appended to a chat, the unchanged start of the prompt is not evaluated again."""
    history, last = [user(fresh_text() + "When is high tide?")], None
    with chat.judging():
        chat.assert_model_writes()
        for step in range(3):
            conversation = Conversation(history, [TIDE])
            text = conversation.prompts(chat.template.dialect)[0]
            answer = chat.ask(conversation.request | {"max_tokens": 1})

            if last:
                before, tokens = last
                dropped = before[shared_length(before, text) :].encode()
                if len(dropped) > 100:
                    raise Underivable("the template rewrites its history")
                # No token is shorter than a byte, and the last that was kept may have merged with the next.
                reused, kept = answer.prompt_tokens - answer.evaluated_tokens, tokens - len(dropped) - 2
                assert answer.prompt_tokens > tokens + 50, "the tool's result does not reach the prompt"
                expect(
                    reused >= kept,
                    f"{reused} tokens were reused, but the template keeps {kept}",
                    "cache-not-reused",
                    kept - reused,
                    TOKENS,
                )
            last = text, answer.prompt_tokens
            history = [*history, Turn(calls=(Call(TIDE.name, OBAN, call_id(step)),)), result("12:00, " * 20, step)]
