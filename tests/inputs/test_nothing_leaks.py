"""What is shown of a line is chosen, and what is stored of traffic holds no credential."""

import base64
import hashlib
import inspect
import json
import os
import random
import stat
import string
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinproof.checks.traces import choice, store
from pinproof.config.line import read_line
from pinproof.errors import BadInput
from pinproof.system import outlet
from support import check, pinproof, report

MARK = "Zq7marker9Xw"
DRAW = random.Random(1)


def drawn(count, letters=string.ascii_letters + string.digits):
    return "".join(DRAW.choices(letters, k=count))


@pytest.fixture(autouse=True)
def fresh_outlet(monkeypatch):
    monkeypatch.setattr(outlet, "_withheld", {})
    monkeypatch.setattr(outlet, "_source_modes", set())
    monkeypatch.setattr(outlet, "_credentials", set())
    monkeypatch.setenv("HELD", MARK)
    monkeypatch.setenv("SEVERAL", f"--alias {MARK} -np 2")
    Path("llama.env").write_text(f"export LLAMA_ARG_TAGS={MARK}\nexport DB={MARK}\nFILED={MARK}\n")


FILLED = [
    "--alias $HELD",
    '--alias "a-${HELD}b"',
    "--alias ${HELD:-none}",
    "$SEVERAL",
    "--alias $FILED",
    "-m /$HELD.gguf",
]
TYPED = [
    *(f"{flag} {MARK}" for flag in ("--api-key", "--api_key", "--hf_token", "-hft", "--rpc-password")),
    f"--api-key=a,{MARK}",
    f"${{NO_SUCH:---api-key {MARK} -np 2}}",
    '${HELD:+--api-key "$HELD"}',
    f'--ui-config \'{{"api_key": "{MARK}"}}\'',
    f"--api-key ${{NO_SUCH:-{MARK}}}",
    f"--rpc http://me:{MARK}@host:1",
    f"--mmproj-url 'https://host/p.gguf?sig={MARK}'",
]
VARIABLES = [f"PGPASSWORD={MARK}", f"https_proxy=http://me:{MARK}@host:3128", "GGML_X=$HELD", f"LLAMA_DB={MARK}", ""]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(VARIABLES), st.lists(st.sampled_from(FILLED + TYPED), min_size=1, max_size=3, unique=True))
def test_line_is_shown_in_its_own_words_with_no_help_from_the_outlet(variable, words):
    line = read_line(f". ./llama.env; {variable} llama-server -c 512 {' '.join(words)}")

    assert MARK not in line.text() + line.text(Path("traces")) + "".join(line.written.stand_ins.values())
    assert "-c 512" in line.text()


@pytest.mark.parametrize(
    "words", [each for each in TYPED if "api" in each and "config" not in each and "=" not in each]
)
def test_stored_line_with_a_key_asks_for_one(words):
    line = read_line(f"llama-server {words}")

    again = read_line(line.text())

    assert (again.flags, again.key_setting) == (line.flags, "--api-key")


def test_parts_of_a_value_are_withheld_too(monkeypatch):
    monkeypatch.setenv("ARGUMENTS", f'{{"tenant": "{MARK}"}}')
    read_line('--chat-template-kwargs "$ARGUMENTS"')

    assert outlet.cleared(f"unknown tenant {MARK}") == "unknown tenant $ARGUMENTS"


def test_traffic_that_names_the_alias_is_stored_as_it_was_sent():
    read_line("--alias $HELD")
    request, reply = {"model": MARK, "prompt": f"You are {MARK}."}, {"model": MARK, "content": "x"}

    stored = choice.chosen(store.Recorded(store.TEXT, request, 200, reply))

    assert (stored.request, stored.response) == (request, reply)


def test_nothing_beside_the_prompt_is_stored():
    tool = {"type": "mcp", "headers": {"Authorization": MARK}, "server_url": f"https://host/?t={MARK}"}
    request = {"messages": [], "tools": [tool], "stream_options": {"trace": MARK}}
    reply = {"_hidden_params": {"api_key": MARK}, "usage": {"user": MARK}, "user": MARK}
    image = {"type": "image_url", "image_url": {"url": f"https://host/a.png?sig={MARK}"}}

    assert MARK not in choice.chosen(store.Recorded(store.CHAT, request, 200, reply)).line()
    for more in ({"chat_template_kwargs": {"api_key": MARK}}, {"messages": [{"role": "user", "content": [image]}]}):
        with pytest.raises(choice.HoldsCredential):
            choice.chosen(store.Recorded(store.CHAT, request | more, 200, {}))


@pytest.mark.parametrize("words", FILLED)
def test_stored_line_is_filled_in_again(words, tmp_path):
    line = read_line(f"set -a; . llama.env; PGPASSWORD=typed9 llama-server {words}", tmp_path)

    again = read_line(line.text(tmp_path / "traces"), tmp_path / "traces")

    assert (again.flags, again.model) == (line.flags, line.model) and MARK in "".join([*again.flags, again.model])
    assert again.variables["LLAMA_ARG_TAGS"] == MARK and "PGPASSWORD" in again.replaced


@pytest.mark.parametrize(
    "text",
    [
        f"DB={MARK} llama-server --alias 'open",
        f"llama-server --api-key '{MARK}",
        f"[ -f x ] && DB={MARK} llama-server -c 1",
        f"A=(--api-key {MARK})",
        f"login {MARK}",
        f"llama-server --api-key \u201c{MARK}\u201d",
        f"llama-server -c $(vault read {MARK})",
    ],
)
def test_refusal_quotes_no_value(text):
    with pytest.raises(BadInput) as refusal:
        read_line(text)

    assert MARK not in str(refusal.value)


@pytest.mark.parametrize(
    "words",
    [
        ["check", "--api-key", MARK],
        ["check", "--llama", f"url:http://127.0.0.1:1/?key={MARK}"],
        ["check", "--llama", f"ftp://me:{MARK}@127.0.0.1/x"],
        ["record", "--upstream", f"http://me:{MARK}@127.0.0.1:1"],
    ],
)
def test_bad_usage_shows_no_credential(words):
    assert MARK not in pinproof(*words, status=2)


def test_value_that_is_one_of_our_own_words_garbles_nothing():
    read_line("PGPASSWORD=error JOBS=4 llama-server -c 512")

    assert (
        outlet.cleared("error: 4 slots; PGPASSWORD=error JOBS=4") == "error: 4 slots; PGPASSWORD=$PGPASSWORD JOBS=$JOBS"
    )


CREDENTIALS = [
    f"ghp_{drawn(36)}",
    f"hf_{drawn(34, string.ascii_letters)}",
    f"sk-ant-api03-{drawn(93)}AA",
    f"postgres://app:{drawn(12)}@db.internal:5432/shop",
    f"aws_secret_access_key={drawn(40)}",
]


@pytest.mark.parametrize("credential", CREDENTIALS, ids=lambda each: each[:3])
def test_exchange_with_a_credential_is_left_out_and_counted(credential):
    pieces = [{"content": credential[at : at + 3]} for at in range(0, len(credential), 3)]
    lines = [
        {"request": {"prompt": "plain", "user": MARK}, "response": {"content": "x"}},
        {"request": {"messages": [{"role": "user", "content": f"Use {credential} now"}]}, "response": {}},
        {"request": {"prompt": "say it"}, "response": pieces},
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))

    said = pinproof("record", "--import", "log.jsonl")

    assert "recorded 1 exchange" in said and said.count("holds a credential") == 2 and "the field user" in said
    assert [each.request for each in store.read_exchanges(Path("traces/log.jsonl"))] == [{"prompt": "plain"}]
    assert credential[-12:] not in said


def ordinary_prompts(count):
    """Real code from the standard library, and what else looks random in everyday traffic."""
    sources = [path.read_text(errors="replace") for path in sorted(Path(inspect.getfile(os)).parent.glob("*.py"))]
    code = [text[at : at + 1500] for text in sources for at in range(0, len(text), 1500)]
    makers = [
        lambda: f"Review this:\n```python\n{DRAW.choice(code)}\n```",
        lambda: f"Explain: {DRAW.choice(code)}",
        lambda: f"commit {hashlib.sha1(DRAW.randbytes(8)).hexdigest()} has sha256 {DRAW.randbytes(32).hex()}",
        lambda: json.dumps({"order_id": str(uuid.UUID(int=DRAW.getrandbits(128))), "key": DRAW.randbytes(16).hex()}),
        lambda: "data:image/png;base64," + base64.b64encode(DRAW.randbytes(6000)).decode(),
    ]
    return [makers[index % len(makers)]() for index in range(count)]


def test_ordinary_traffic_is_not_thinned():
    left_out = 0
    for prompt in ordinary_prompts(3000):
        try:
            choice.chosen(store.Recorded(store.COMPLETION, {"prompt": prompt}, 200, {"content": "ok"}))
        except choice.HoldsCredential:
            left_out += 1

    print(f"{left_out} of 3000 prompts were left out")
    assert left_out < 30


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("mask", "source", "made"), [(0o077, 0o644, 0o600), (0o022, 0o600, 0o600), (0o022, 0o644, 0o644)]
)
def test_derived_file_is_no_more_readable_than_its_source_or_the_umask_allow(mask, source, made):
    Path("log.jsonl").write_text('{"request": {"prompt": "p"}, "response": {}}')
    Path("a.json").write_text(json.dumps(report(check("one"))))
    for name in ("log.jsonl", "a.json"):
        os.chmod(name, source)
    before = os.umask(mask)
    try:
        pinproof("record", "--import", "log.jsonl")
        pinproof("diff", "a.json", "a.json", "--html", "d.html", "--json", "d.json")
    finally:
        os.umask(before)

    assert [mode_of(name) for name in ("traces/log.jsonl", "d.html", "d.json")] == [made] * 3
