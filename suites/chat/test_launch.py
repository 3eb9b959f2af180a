"""A constraint or a sampler setting acts at launch as it does in a request."""

import json

import pytest

from pinproof.checks import expect
from pinproof.checks.chat import FOLDER, ROUTE, Chat, ours, read_answer, user
from pinproof.checks.probes import vocabulary

pytestmark = pytest.mark.needs("probe", "launch")
YES, SEVEN = 'root ::= "yes"', {"type": "object", "properties": {"n": {"const": 7}}, "required": ["n"]}
# The flag's value, what the model wants, and what it may write.
CONSTRAINTS = {
    "grammar": (YES, "Prose. yes", "yes"),
    "grammar-file": (FOLDER / "yes.gbnf", "Prose. yes", "yes"),
    "json-schema": (json.dumps(SEVEN), '{"n": 8}', '{"n":7}'),
    "json-schema-file": (FOLDER / "seven.json", '{"n": 8}', '{"n":7}'),
}


@pytest.mark.parametrize("route", ["completion", "chat"])
@pytest.mark.parametrize("flag", CONSTRAINTS)
def test_constraint_at_launch(engine, flag, route):
    """A grammar or a schema on the launch line applies to a request that has none of its own."""
    value, wish, allowed = CONSTRAINTS[flag]
    template = ours("json-calls")
    plain = Chat(engine, template)
    flagged = Chat(engine, template, (f"--{flag}", str(value)))

    def written(chat):
        if route == "chat":
            return chat.ask(plain.wanting(wish)).turn.content
        return chat.server.complete(template.parrot.dictation([wish], 0), 40, n_probs=0).text

    assert (free := written(plain)) == wish, f"with no constraint the model writes {free!r}"

    text = written(flagged)

    expect("".join(text.split()) == allowed, f"the constraint is not enforced: {text!r}", "constraint-dropped")


BASE = {"seed": 7, "temperature": 6, "top_k": 0, "top_p": 1, "min_p": 0, "n_predict": 32}
# At this temperature the probe would also write halves of characters, which has checks of its own.
PRINTABLE = {"logit_bias": [[token, False] for token in range(vocabulary.SIZE) if token not in vocabulary.ALPHABET]}
CHATML = ("--chat-template", "chatml", "--no-warmup")
FLAG_OF = {"temperature": "temp", "typical_p": "typical", "top_n_sigma": "top-nsigma", "mirostat_tau": "mirostat-ent"}
# The first field of each is under test, and the others let it act.
SETTINGS = [
    {"seed": 8},
    {"temperature": 2},
    {"top_k": 2},
    {"top_p": 0.5},
    {"min_p": 0.4},
    {"typical_p": 0.3},
    {"top_n_sigma": 0.5},
    {"repeat_penalty": 3},
    {"repeat_last_n": 2, "repeat_penalty": 3},
    {"presence_penalty": 9},
    {"frequency_penalty": 9},
    {"dry_multiplier": 9, "dry_allowed_length": 1, "temperature": 0, "n_predict": 120},
    {"xtc_probability": 1, "xtc_threshold": 0.02},
    {"mirostat": 2, "mirostat_tau": 1},
    {"dynatemp_range": 5},
    {"samplers": ["top_k"]},
    {"logit_bias": [[65, 500]], "temperature": 0},
    {"n_predict": 5},
]


def flags_of(fields):
    for name, value in fields.items():
        yield f"--{FLAG_OF.get(name, name.replace('_', '-'))}"
        yield {"samplers": "top_k", "logit_bias": "65+500"}.get(name, str(value))


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: next(iter(setting)))
def test_sampler_setting_at_launch(engine, setting):
    """A sampler flag on the launch line gives the same text as its request field, on /completion and in a chat."""
    plain = engine.server("attention", flags=CHATML)
    flagged = engine.server("attention", flags=(*CHATML, *flags_of(BASE | setting)))

    def texts(server, fields):
        fields = {"cache_prompt": False, **fields}
        completion = server.endpoint.post("/completion", {"prompt": "Once upon a time", **fields})
        chat = read_answer(server.endpoint.post(ROUTE, {"messages": [user("Once upon a time")], **fields}))
        return {"/completion": completion["content"], "a chat": chat.turn.content}

    _, *helpers = setting.items()
    without, by_field = (texts(plain, BASE | PRINTABLE | dict(fields)) for fields in (helpers, setting))
    by_flag = texts(flagged, {} if "logit_bias" in setting else PRINTABLE)

    for route, text in by_field.items():
        assert text != without[route], f"the field changes nothing on {route}"
        expect(
            by_flag[route] == text,
            f"the flag does not act as the field on {route}\n{by_flag[route]!r}, not {text!r}",
            f"flag-ignored: {route}",
        )
