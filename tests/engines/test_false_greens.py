"""Broken builds and thin evidence, none of which may exit 0."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from pinproof.builds.pins import parse_pin
from pinproof.servers.relay import json_response
from pinproof.servers.runtime.images import engine_image
from support import DROPPED_GRAMMAR, PROCESS, QUICK, git, load, outcomes, pinproof, running

ENGINE = ["--llama", 9222, *PROCESS]


def test_listed_failure_that_becomes_a_segfault_is_a_regression(wrapped):
    output = pinproof("diff", 9222, wrapped("segfault-on-a-broken-grammar"), "-k", DROPPED_GRAMMAR, *PROCESS, status=1)

    assert "segmentation fault" in output and "on the old build: a grammar that does not parse" in output


def test_crash_in_a_speed_workload_is_a_regression(wrapped):
    broken = wrapped("segfault-on-a-long-prompt")

    assert "cold step: BROKEN" in pinproof("diff", wrapped("none"), broken, "--only=bench", *PROCESS, status=1)


def test_abort_at_load_is_not_a_missing_feature(wrapped):
    pinproof(
        "check", "--llama", wrapped("cuda-error-with-mtp"), "-k", "test_golden_mtp", *PROCESS, "--json=r.json", status=1
    )

    assert list(outcomes("r.json").values()) == ["failed"]


@pytest.mark.parametrize(
    ("fault", "selected"),
    [
        ("empty-text", "test_stop_word_ends or test_large_repetition or test_id_slot or test_n_predict_is_kept"),
        ("empty-streams", "test_timings_per_token or test_streamed_tokens or test_grammar_holds_in_a_stream"),
        ("no-logprobs", "(test_cache_n_grows or test_question_sees) and attention and llama"),
        ("no-usage", "test_chat_is_completion"),
    ],
)
def test_reply_with_nothing_in_it_fails(wrapped, fault, selected):
    pinproof("check", "--llama", wrapped(fault), "-k", selected, *PROCESS, "--json=r.json", status=1)

    assert set(outcomes("r.json").values()) == {"failed"}


def test_empty_text_does_not_show_that_a_grammar_is_enforced(wrapped):
    Path("g.gbnf").write_text("root ::= [0-9]*")

    assert "enforces it" not in pinproof("grammar", "g.gbnf", "--llama", wrapped("empty-text"), *PROCESS, status=1)


def test_server_that_refuses_everything_passes_nothing(serve):
    properties = {"model_path": "m.gguf", "total_slots": 1, "default_generation_settings": {"n_ctx": 256}}
    url = serve(
        lambda request: (
            json_response(properties) if request.path == "/props" else json_response({"error": {"message": "no"}}, 400)
        )
    )

    pinproof("check", "--llama", f"url:{url}", "--allow-crashes", "--only=wire,fail_closed", "--json=r.json", status=1)

    assert "passed" not in outcomes("r.json").values()


def test_build_cannot_buy_tolerance_with_its_own_noise(wrapped, marked_model):
    options = [
        "--model",
        marked_model,
        "--models=own",
        "-k",
        "test_cache_n_grows and not client",
        *PROCESS,
        "--json=r.json",
    ]

    assert "precision of 16 bits or more explains" in pinproof("check", "--llama", wrapped("noisy"), *options, status=1)
    assert set(outcomes("r.json").values()) == {"failed"}

    pinproof("check", "--llama", wrapped("slightly-noisy"), *options)
    output = pinproof("diff", 9222, wrapped("slightly-noisy"), *options, status=1)
    (old,), (new,) = (load("r.json")[side]["tolerances"] for side in ("old", "new"))
    assert new["used"] == old["used"] < new["measured"] and "old your model" in output and "new your model" in output


@pytest.fixture
def trace():
    chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 6, "temperature": 0}
    greedy = {"prompt": "Once upon a time there was", "n_predict": 24, "temperature": 0, "stream": True}
    with running("record", *ENGINE, "--name", "t") as (_, url):
        for more in ({}, {"prompt": ["The ferry", "1, 2, 3,"]}, {"response_fields": ["content"]}):
            httpx.post(f"{url}/completion", json=greedy | more)
        httpx.post(f"{url}/v1/chat/completions", json=chat)
    return ["--traces", "traces", "-k", "test_replies_are_as_recorded", *PROCESS]


def test_replay_tells_garbage_and_an_empty_answer_from_rounding(wrapped, trace):
    pinproof("check", "--llama", 9222, *trace)

    output = pinproof("check", "--llama", wrapped("stream-of-hashes"), *trace, status=1)

    assert all(f"t.jsonl:{line}: the answer has changed" in output for line in (2, 3, 4))
    assert "the answer is now empty" in pinproof("check", "--llama", wrapped("answer-as-thought"), *trace, status=1)
    assert "are not listed" in pinproof("diff", *[wrapped("stream-of-hashes")] * 2, *trace, status=3)


def test_trace_that_compares_nothing_is_not_verified():
    Path("traces").mkdir()
    header, refusal = {"format": 1}, {"path": "/completion", "request": {}, "status": 400, "response": {}}
    for lines, status in (([header], 2), ([header, refusal], 3)):
        Path("traces/t.jsonl").write_text("\n".join(map(json.dumps, lines)))

        pinproof("check", *ENGINE, "--traces", "traces", "-k", f"test_traces or ({QUICK})", status=status)


def test_base_runs_an_added_pin_and_names_a_lane_that_it_did_not_run():
    Path("pins.toml").write_text('llama = "9222"\n[cuda]\nllama = "7700"\n')
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "Pin")
    words = ["diff", "--base", "main", "-k", "test_free_accepts", *PROCESS, "--json=d.json"]
    Path("pins.toml").write_text('llama = "9222"\nik = "crate:0.1.7"\n[cuda]\nllama = "7880"\n')

    assert "the cuda pin of llama has changed" in pinproof(*words, status=3)

    pinproof(*words, "--device=cpu")
    assert [check["target"] for check in load("d.json")["new"]["checks"]] == ["ik"]


def test_unknown_id_is_refused():
    Path("ids.txt").write_text(f"{DROPPED_GRAMMAR}\nwire/test_nothing.py::test_it[llama]\n")

    assert "test_nothing" in pinproof("check", *ENGINE, "--checks-from", "ids.txt", status=2)


def test_checksum_covers_libraries_and_is_never_ignored(build):
    prefix = Path("engine").resolve()
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(build.server, prefix / "bin")
    (prefix / "lib").symlink_to(build.root / "lib")
    pinproof("check", "--llama", f"bin:{prefix}", "-k", QUICK, *PROCESS, "--json=r.json")
    Path("pins.toml").write_text(
        f'llama = {{ pin = "bin:engine", sha256 = "{load("r.json")["targets"][0]["checksum"]}" }}'
    )
    pinproof("check", "-k", QUICK, *PROCESS)

    shutil.copy(build.root / "lib" / "libz.so.1", prefix / "bin" / "libggml-extra.so")

    assert "is pinned" in pinproof("check", "-k", QUICK, *PROCESS, status=3)
    Path("pins.toml").write_text(f'llama = {{ pin = "url:http://127.0.0.1:1", sha256 = "{"0" * 64}" }}')
    assert "cannot be held to a sha256" in pinproof("check", status=2)


def test_image_is_held_to_its_checksum(docker_client):
    Path("pins.toml").write_text(f'llama = {{ pin = "image:{engine_image(docker_client)}", sha256 = "{"0" * 64}" }}')

    assert "is pinned" in pinproof("check", "-k", QUICK, status=3)


def test_own_checks_count_in_a_diff_and_their_replay_lines_run(wrapped):
    Path("checks").mkdir()
    Path("checks/conftest.py").write_text('import pytest\n\n@pytest.fixture\ndef prompt():\n    return "Hello"\n')
    Path("checks/test_mine.py").write_text(
        "import pytest\n\n"
        '@pytest.mark.parametrize("case", ["a, b (c)"])\n'
        "def test_usage(server, prompt, case):\n"
        '    assert server.endpoint.post("/v1/completions", {"prompt": prompt, "max_tokens": 1})["usage"]\n\n'
        "def test_both(server, jev):\n"
        '    assert server.complete("Hi", 1).generated\n\n'
        "def test_plain():\n"
        "    assert 1 + 1 == 2\n"
    )
    Path("pins.toml").write_text('llama = "9222"\nchecks = "checks"\n')
    Path("known-failures.toml").write_text('[[failure]]\nchecks = "*::test_usaeg"\nbuilds = 9222\nreason = "r"\n')
    assert "test_usaeg matches no check" in pinproof("check", "--only=custom", *PROCESS, "--json=r.json")
    assert list(outcomes("r.json").values()) == ["passed"] * 3

    pinproof("diff", wrapped("none"), wrapped("no-usage"), "--only=custom", *PROCESS, "--json=d.json", status=1)

    (regressed,) = load("d.json")["regressed"]
    assert regressed["id"] == "checks/test_mine.py::test_usage[llama-a, b (c)]" and len(regressed["reruns"]) == 3
    assert "1 FAILED" in pinproof(*shlex.split(regressed["replay"])[1:], status=1)
    Path("checks/test_broken.py").write_text("import no_such_module\n")
    assert "no_such_module" in pinproof("check", *PROCESS, status=2)


def test_reproduction_exits_1_while_the_fault_shows(build):
    pinproof("check", *ENGINE, "-k", DROPPED_GRAMMAR, "--artifacts=saved")
    (script,) = Path("saved").rglob("reproduce.sh")

    def run(*folders):
        path = os.pathsep.join([*map(str, folders), os.defpath])
        return subprocess.run([script], env={"PATH": path}, capture_output=True, text=True, timeout=60)

    assert "# Build: 9222" in script.read_text() and "llama.cpp=9222" in script.read_text()
    assert run().returncode == 2 and "llama-server is not on the PATH" in run().stderr
    assert run(build.server.parent).returncode == 1
    assert run(parse_pin("7327").install().server.parent).returncode == 0
