"""What is derived from a template, with no engine."""

import pytest

from pinproof.checks.chat.cases import CASES, TIDE, calling
from pinproof.checks.chat.conversations import CONVERSATIONS
from pinproof.checks.chat.templates import FOLDER, arguments_of, ours, yours
from pinproof.config.line import read_line
from pinproof.oracles.dialect import Dialect
from pinproof.oracles.rendering import Underivable
from pinproof.oracles.turns import Turn

LOOP = "{% for m in messages %}<|{{ m.role }}|>BODY<|end|>{% endfor %}"


def dialect(body="{{ m.content }}", opening="<|assistant|>"):
    return Dialect(
        LOOP.replace("BODY", body) + "{% if add_generation_prompt %}" + opening + "{% endif %}", "<s>", "</s>"
    )


def calls(arguments):
    return dialect("{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }}" + arguments + "{% endfor %}")


def test_script_is_the_turn_less_its_end():
    case = CASES["thought_and_call"]

    assert ours("json-calls").dialect.script(case.turn, case.tools).text == (
        "<think>\nLook it up.\n</think>\n\n"
        '<tool_call>\n{"name": "tide_table", "arguments": {"port": "Oban"}}\n</tool_call>'
    )


def test_model_that_must_think_gets_a_thought_that_is_not_judged():
    script = dialect(opening="<|assistant|><think>\n").script(Turn("Noon"))

    assert script.text == "Hm.\n</think>Noon"
    assert script.without_filler(Turn(script.text)) == script.turn
    assert script.without_filler(Turn("Dusk", "Hm.")) != script.turn


def test_thought_under_test_is_judged():
    script = dialect(opening="<|assistant|><think>\n").script(Turn("Noon", "Check."))

    assert script.without_filler(Turn(script.text)) == Turn("Check.\n</think>Noon")


@pytest.mark.parametrize("arguments", ["{{ c.function.arguments }}", "{{ c.function.arguments | tojson }}"])
def test_arguments_are_given_in_the_form_that_the_template_wants(arguments):
    assert calls(arguments).script(calling({"port": "Øban"}).turn, [TIDE]).text == 'tide_table{"port": "Øban"}'


@pytest.mark.parametrize(
    ("template", "case", "reason"),
    [
        (dialect(), "call", "renders no call"),
        (dialect(), "thought", "renders no thought"),
        (dialect(opening="<|bot|>"), "answer", "does not extend"),
        (dialect("{{ raise_exception('no') }}"), "answer", "Jinja2 does not render it: no"),
        (dialect("{% if %}"), "answer", "Jinja2 does not render it"),
        (dialect("{{ ''.__class__.__mro__[1] }}"), "answer", "unsafe"),
    ],
)
def test_what_cannot_be_derived_says_why(template, case, reason):
    with pytest.raises(Underivable, match=reason):
        template.script(CASES[case].turn, CASES[case].tools)


def test_ambiguous_arguments_are_not_demanded():
    tagged, quoted = ours("tagged-calls").dialect, ours("json-calls").dialect
    printed = calls("<a>{{ c.function.arguments.text | string }}</a>")

    assert [tagged.carries(text) for text in ("a </parameter> b", "a <tool_call> b", " a\n")] == [False, True, True]
    assert quoted.carries('a </tool_call> "b"')
    assert [printed.carries(value) for value in (True, None, 7, "a")] == [False, False, True, True]


def test_prefill_is_left_open():
    assert set(CONVERSATIONS["prefill"].prompts(dialect())) == {
        "<|user|>When is high tide?<|end|><|assistant|>High tide is"
    }


def test_your_templates_have_distinct_ids_with_no_path(tmp_path):
    files = (tmp_path / "a" / "my chat.jinja", tmp_path / "b" / "my chat.jinja")
    for path in files:
        path.parent.mkdir()
        path.write_text("{{ messages }}")

    found = yours(files, ours("json-calls").model.path)

    assert [each.id for each in found] == ["yours.my_chat", "yours.my_chat-2", "yours.model"]
    assert found[2].dialect.source == ours("json-calls").dialect.source


def test_arguments_of_the_launch_line_hold_where_a_request_gives_none():
    line = read_line(
        """LLAMA_ARG_CHAT_TEMPLATE_KWARGS='{"persona": "a clerk", "enable_thinking": false}' llama-server """
        """--chat-template-kwargs '{"persona": "a pilot"}' --reasoning-format none"""
    )
    (template,) = yours((FOLDER / "no-tools.jinja",), None, arguments_of(line))
    conversation = CONVERSATIONS["arguments"].leaving(template.dialect.defaults)

    assert template.flags == ("--chat-template-kwargs", '{"persona": "a pilot", "enable_thinking": false}')
    assert conversation.request["chat_template_kwargs"] == {"reasoning_effort": "high"}
    assert "You are a pilot." in conversation.prompts(template.dialect)[0]
    assert "You are a cook." in template.dialect.prompt([], persona="a cook")


@pytest.mark.parametrize("value", ["{", "[1]", "null", "{}"])
def test_arguments_that_are_no_object_are_left_to_the_server(value):
    assert arguments_of(read_line(f"llama-server --chat-template-kwargs '{value}'")) == ""
