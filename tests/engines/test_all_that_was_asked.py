"""Each part of a user's line, and each side of their branch, is really run."""

import shutil
from pathlib import Path

import httpx
import pytest

from pinproof.models.probes.embedders import embedder
from pinproof.models.probes.named import probe, probe_adapter
from pinproof.models.probes.projector import probe_projector
from support import DROPPED_GRAMMAR, PROCESS, git, load, pinproof, running

ENGINE = ["--llama", 9222, *PROCESS]
STARTS = ["-k", "test_line_starts", *PROCESS]


def test_line_is_started_whatever_is_selected_and_the_rest_is_named():
    Path("test_mine.py").write_text("def test_a(): assert 1\ndef test_b(): assert 1")
    Path("pins.toml").write_text('llama = 9222\nchecks = "test_mine.py"\nserver_args = "--no-such-flag"')
    assert "--no-such-flag" in pinproof("check", "--only=custom", *PROCESS, status=1)

    output = pinproof("check", "-k", "test_mine.py and test_a", "--server-args=-c 512", "--server-args=-np 2", *PROCESS)

    for part in ("server_args of pins.toml", "1 of your checks", "the promises under your launch line"):
        assert f"Not covered: {part}" in output


def test_mistyped_selection_moves_no_pin():
    Path("pins.toml").write_text(text := 'llama = "7327"\nserver_args = "-c 512"')

    pinproof("bump", "--to=9222", "-k", "test_brokn_grammar", *PROCESS, status=2)

    assert Path("pins.toml").read_text() == text


@pytest.mark.parametrize(
    ("fault", "line", "sign"),
    [
        ("ignores--api-key", lambda: "--api-key $NO_SUCH_KEY", "a request with a wrong one"),
        ("other-rope", lambda: f"-m {shutil.copy(probe('attention').path, 'mine.gguf')}", "nats apart"),
        ("ignores--lora-scaled", lambda: f"--lora_scaled {probe_adapter()}:0.01", "changes the answers is False"),
        ("ignores--mmproj", lambda: f"--mmproj {probe_projector()} --chat-template chatml", "takes text alone"),
        (
            "ignores--pooling",
            lambda: f"-m {embedder('encoder').model.path} --embeddings --pooling last",
            "numbers in a reply",
        ),
    ],
    ids=["key", "model", "adapter", "projector", "pooling"],
)
def test_build_that_ignores_a_part_of_the_line_has_regressed(wrapped, fault, line, sign):
    pinproof("check", "--llama=9222", *STARTS, "--server-args", line(), "--json=old.json")
    pinproof(
        "check",
        "--llama",
        wrapped(fault),
        *STARTS,
        "--server-args",
        line(),
        "--json=new.json",
        status=int("key" in fault or "proj" in fault),
    )

    assert sign in pinproof("diff", "old.json", "new.json", status=1)


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_router_is_asked_for_each_of_its_models(runtime):
    Path("models").mkdir()
    shutil.copy(probe("attention").path, "models/chat.gguf")
    shutil.copy(embedder("encoder").model.path, "e.gguf")
    Path("p.ini").write_text("[vectors]\nmodel = e.gguf\nembeddings = true\nlog-file = my.log\n")
    words = ["check", "--llama=9222", f"--runtime={runtime}", "--only=deployment", "--json=r.json"]

    output = pinproof(*words, "--server-args=--models-dir models --models-preset p.ini")

    (answers,) = [each["evidence"] for each in load("r.json")["checks"] if "vectors" in each["evidence"]]
    assert answers["meaning"] == {"the router's models": "chat, vectors"} and answers["logprobs"] and answers["vectors"]
    assert "Not covered: the promises under your launch line" in output and not Path("my.log").exists()


@pytest.mark.parametrize("preset", ["[a]\nno-such-option = 1\n", "[a]\nmodel = absent.gguf\n", None])
def test_broken_router_fails(preset):
    Path("p.ini").write_text(preset or "")
    line = "--models-preset p.ini" if preset else "--models-dir /nonexistent"

    pinproof("check", "--llama=9222", *STARTS, "--server-args", line, status=1)


def on_a_branch(before, after):
    git("init", "-q", "-b", "main")
    Path("pins.toml").write_text(f"llama = 9222\n{before}")
    git("add", "pins.toml")
    git("commit", "-qm", "base")
    Path("pins.toml").write_text(f"llama = 9222\n{after}")


def test_traces_replay_under_the_line_of_the_branch():
    with running("record", *ENGINE, "--name=t", "--server-args=-c 512") as (_, url):
        request = {"prompt": "The ferry left a quiet harbour", "temperature": 0, "n_predict": 12}
        httpx.post(f"{url}/completion", json=request, trust_env=False).raise_for_status()
    on_a_branch(
        'traces = "traces"\nserver_args = "-c 512"', 'traces = "traces"\nserver_args = "-c 512 --rope-freq-base 50"'
    )

    pinproof("diff", "--base=main", "-k", "test_replies_are_as_recorded", *PROCESS, "--json=r.json", status=1)

    assert any("test_replies_are_as_recorded" in each["id"] for each in load("r.json")["regressed"])


def test_each_side_runs_its_own_model():
    on_a_branch(*(f'model = "probe:{name}"' for name in ("attention", "sliding")))
    words = ["diff", "--base=main", "-k", "test_model_computes_the_same", *PROCESS, "--json=r.json"]

    assert "nats apart" in pinproof(*words, status=1)

    assert [load("r.json")[side]["settings"]["model"] for side in ("old", "new")] == [
        "probe:attention",
        "probe:sliding",
    ]
    pinproof(*words, "--accept=we chose it")


def test_attached_servers_are_not_safe_for_checks_that_were_withheld():
    with (
        running("serve", "llama", "--llama=7327", *PROCESS) as (_, old),
        running("serve", "llama", *ENGINE) as (_, new),
    ):
        words = ["diff", f"url:{old}", f"url:{new}", "-k", DROPPED_GRAMMAR, "-k", "test_cache_prompt_false"]

        assert "--allow-crashes" in pinproof(*words, status=3)
        assert "silently dropped" in pinproof(*words, "--allow-crashes", status=1)
        pinproof(*words[:3], "-k", f"({DROPPED_GRAMMAR} or test_cache_prompt_false) and not disruptive")


@pytest.mark.nightly
def test_build_that_stalls_now_and_then_is_slower(wrapped):
    output = pinproof("diff", wrapped("none"), wrapped("stalls"), "--only=bench", "-k", "warm step", *PROCESS, status=1)

    assert "SLOWER" in output


def test_other_number_in_the_prompt_of_a_chat_is_another_meaning(wrapped):
    Path("t.jinja").write_text("Budget 1024, {{ strftime_now('%H:%M:%S') }}: {{ messages[0].content }}")
    words = ["-k", "keeps_its_meaning", "--server-args", "--jinja --chat-template-file t.jinja", *PROCESS]

    assert "is 4096, was 1024" in pinproof("diff", 9222, wrapped("other-budget"), *words, status=1)


def test_accepted_setting_hides_no_other_change_of_the_line(wrapped):
    words = ["diff", 9222, wrapped("ignores--temp"), "-k", "keeps_its_meaning or sets_what_it_says", *PROCESS]
    pinproof(*words, "--server-args=--temp 0.79", "--accept=close enough")

    output = pinproof(*words, "--server-args=--temp 0.1", status=1)

    assert "temperature to 0.1" in output and "was 0.1" in output


def test_each_model_of_a_router_keeps_its_settings(wrapped):
    Path("p.ini").write_text("[chat]\nmodel = probe:attention\nctx-size = 1024\ntemp = 0.3\n")
    words = ["-k", "keeps_its_meaning", "--server-args=--models-preset p.ini", *PROCESS]

    output = " ".join(pinproof("diff", 9222, wrapped("ignores-the-preset"), *words, status=1).split())

    assert "context for each slot of chat is 512, was 1024" in output and "temperature of chat is 0.8" in output


def test_adapter_is_compared_even_if_it_makes_the_model_write_stray_bytes(wrapped):
    words = ["-k", "gives_its_answers", "--server-args", f"--lora {probe_adapter()}", *PROCESS]

    assert "changes the answers is False" in pinproof("diff", 9222, wrapped("ignores--lora"), *words, status=1)
