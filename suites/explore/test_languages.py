"""Generated templates, grammars, texts, conversations and model files, each judged by a reference and by OLD."""

import pytest

from pinproof.checks import Unsupported, Violation
from pinproof.checks.chat import Chat, template_cases, templates
from pinproof.checks.families import serve
from pinproof.checks.generated import (
    SAME_ANSWER,
    Ledger,
    Prompts,
    breach,
    conversations,
    dictate_all,
    grammars,
    help_of,
    jinja,
    listed_templates,
    render_all,
    require_service,
    seeded,
    started,
    template_folder,
    tokenizing,
    turns,
    variants,
    vocabulary_probe,
)

pytestmark = [pytest.mark.needs("probe", "launch", "token-ids"), pytest.mark.disruptive]
JINJA_PARTS, BUILT_IN_TEMPLATES = 4, 10
# Beside the families of `chat`, one for each parser that upstream has written by hand for a model in wide use.
MORE_FAMILIES = ("deepseek-ai-DeepSeek-V3.2", "Kimi-K2-Thinking", "LFM2.5-8B-A1B")


@pytest.fixture(autouse=True)
def control(engine):
    require_service(engine)


@pytest.fixture
def folder():
    with template_folder() as path:
        yield path


@turns(3)
@pytest.mark.parametrize("part", range(JINJA_PARTS))
def test_jinja_program(engine, spec, folder, part, turn):
    """If the build renders a Jinja template, the text is the same as Jinja2 renders for transformers."""
    programs, ledger = jinja.programs(spec.seed, turn), Ledger()
    share = len(programs) // JINJA_PARTS + 1

    render_all(engine, dict(list(programs.items())[part * share :][:share]), ledger, folder)

    ledger.conclude()


@turns(8)
@pytest.mark.parametrize("language", ["grammars", "schemas"])
def test_constraint(engine, spec, language, turn):
    """A model can write what a grammar or a schema allows, and nothing else."""
    ledger = Ledger()

    dictate_all(engine, getattr(grammars, language)(seeded(language, spec.seed, turn)), ledger)

    ledger.conclude()


@turns(2)
@pytest.mark.parametrize("name", [*tokenizing.KINDS, *tokenizing.PRE_TOKENIZERS])
def test_tokenizer(engine, spec, name, turn):
    """The server splits text as the `tokenizers` library does, and the tokens decode to the same text."""
    ledger = Ledger()

    tokenizing.tokenize_all(engine, name, tokenizing.texts(seeded("texts", spec.seed, turn)), ledger)

    ledger.conclude()


def pytest_generate_tests(metafunc):
    if "template" in metafunc.fixturenames:
        upstream = map(templates.upstream, (*templates.FAMILIES, *MORE_FAMILIES))
        metafunc.parametrize("template", template_cases(metafunc, upstream))


@turns(4)
def test_conversation(engine, spec, template, turn):
    """With any chat option, the turn that the model wrote comes back, and each constraint holds."""
    chat, ledger = Chat(engine, template), Ledger()
    with chat.judging():
        chat.require_calls()

    conversations.converse(chat, list(conversations.drawn(seeded(template.name, spec.seed, turn))), ledger)

    ledger.conclude()


@pytest.mark.concerns("other templates")
@turns(5)
def test_built_in_template(engine, spec, turn):
    """Each chat template that is built into the server puts every message in the prompt, in order."""
    names, ledger = listed_templates(help_of(engine)), Ledger()
    texts = {"system": "Be brief.", "user": "High tide?", "assistant": "At noon."}
    messages = [{"role": role, "content": text} for role, text in (*texts.items(), ("user", "And low?"))]
    plain = ("--no-jinja",) if "--no-jinja" in help_of(engine) else ()

    # By name, so that a build with more of them still gets the same ones.
    for name in (each for each in names if seeded(each, spec.seed, turn).random() < BUILT_IN_TEMPLATES / 54):
        with ledger.case(name, f"--chat-template {name}", about=name) as case:
            server = started(engine, vocabulary_probe("t5"), flags=(*plain, "--chat-template", name), private=True)
            case.text = server.endpoint.post("/apply-template", {"messages": messages})["prompt"]
            if (places := [case.text.find(each["content"]) for each in messages[1:]]) != sorted(places) or -1 in places:
                breach(case, SAME_ANSWER, "message-lost", f"the prompt is {case.text!r}")
            server.endpoint.kill()

    ledger.conclude()


@turns(6)
@pytest.mark.parametrize("change", variants.CHANGES)
def test_family_variant(engine, spec, change, turn):
    """A model with an optional key or tensor changed is either refused or gives the same answer twice."""
    ledger = Ledger()

    for variant in variants.drawn(change, seeded(change, spec.seed, turn)):
        with ledger.case(variant.spec.name, f"{variant.spec.name} with {change}") as case:
            try:
                served = serve(engine, variant.spec)
            except (Unsupported, Violation) as lack:  # we made the file up, so no build is held to take it
                case.refusal = str(lack)[:200]
                continue
            prompt = Prompts.from_seed(0).long
            served.note(case, first := [served.cold(prompt)])
            served.assert_same([served.cold(prompt)], first, "the same prompt gets another answer")

    ledger.conclude()
