"""A user's launch line and traffic, on real builds."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from pinproof.models.probes.named import probe, probe_adapter
from support import DROPPED_GRAMMAR, PROCESS, QUICK, load, outcomes, pinproof, running

ENGINE = ["--llama", 9222, *PROCESS]
TEMPLATE = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant]"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("-fa off -ctv q8_0", "requires flash_attn"),
        ("LLAMA_ARG_DRAFT_MAX=8", "--spec-draft-n-max"),
        ("--no-jinja --chat-template nosuch", "nosuch"),
        ("-ngl banana", "-ngl"),
        ("--chat-template-file absent.jinja", "absent.jinja"),
    ],
)
def test_line_that_cannot_start_gives_the_server_s_reason(line, reason):
    assert reason in pinproof("check", *ENGINE, "-k", QUICK, "--server-args", line, status=1)


def test_refused_line_cannot_be_accepted_and_a_missing_model_is_not_verified():
    pinproof("diff", 8646, 9222, "-k", QUICK, *PROCESS, "--server-args=--draft-max 8", "--accept=no harm", status=1)

    assert "there is no" in pinproof("check", *ENGINE, "-k", QUICK, "--server-args=-m absent.gguf", status=3)


def test_promises_run_in_a_container_with_every_file_of_the_line(build):
    Path("t.jinja").write_text(TEMPLATE)
    shutil.copy(probe_adapter(), "a.gguf")
    split = [build.root / "bin" / "llama-gguf-split", "--split-max-tensors", "12", probe("attention").path, "m"]
    subprocess.run(split, check=True, capture_output=True)
    line = (
        "LLAMA_ARG_CTX_SIZE=2048 llama-server -m m-00001-of-00002.gguf --port 80 --api-key s3cret-key \\\n"
        f"  -np 2 -fa on --temp 0.5 -ctk q8_0 --lora-scaled a.gguf:0.01 -md {probe('draft').path}"
        " --chat-template-file t.jinja >log &"
    )

    output = pinproof(
        "check", "--llama", 9222, "--runtime=docker", "--only=deployment", "--server-args", line, "--json=r.json"
    )

    written = {outcome for name, outcome in outcomes("r.json").items() if "test_generated" not in name}
    assert written == {"passed"} and "replaced in your launch line: --port" in output
    (meaning,) = [
        check["evidence"]["meaning"] for check in load("r.json")["checks"] if "keeps_its_meaning" in check["id"]
    ]
    assert (meaning["slots"], meaning["context for each slot"]) == (2, 1024) and "[user]" in meaning[
        "the prompt of a chat"
    ]
    assert "s3cret" not in Path("r.json").read_text()


def test_line_that_means_less_on_new_is_a_regression():
    """7327 takes -np 1 for four slots that share the context."""
    words = ["diff", 7327, 9222, "-k", "test_line_keeps", *PROCESS, "--server-args=-np 1 -c 1024"]

    assert "slots is 1, was 4" in pinproof(*words, status=1)

    pinproof(*words, "--accept=one slot is what we meant")
    pinproof("check", *ENGINE, *words[3:5], words[-1])


def test_model_runs_beside_the_probes_or_alone(marked_model):
    selected = [
        "check",
        *ENGINE,
        "--model",
        marked_model,
        "-k",
        "test_grammar_ends or test_ignore_eos",
        "--json=r.json",
    ]
    found = {}
    for choice in ("both", "own", "probes"):
        pinproof(*selected, f"--models={choice}")
        found[choice] = sorted(
            f"{check.partition('test_')[2][-22:]} {outcome}"
            for check, outcome in outcomes("r.json").items()
            if "wire/" in check
        )

    assert [len(found[choice]) for choice in found] == [3, 2, 2]
    assert ["unsupported" in " ".join(found[choice]) for choice in found] == [False, True, False]


def test_trace_replays_and_updates_under_its_own_line(wrapped):
    Path("t.jinja").write_text(TEMPLATE)
    turns = [{"role": "user", "content": "Hello"}]
    requests = {
        "/v1/chat/completions": {"messages": turns, "max_tokens": 8},
        "/v1/completions": {"prompt": "Hello", "max_tokens": 8},
        "/v1/responses": {"model": "m", "input": "Hello", "max_output_tokens": 8},
        "/v1/messages": {"model": "m", "messages": turns, "max_tokens": 8},
        "/completion": {"prompt": "Hello", "n_predict": 8},
    }
    with running("record", *ENGINE, "--name=t", "--server-args=-c 512 --chat-template-file t.jinja") as (_, url):
        for route, body in requests.items():
            for more in ({"temperature": 0}, {"temperature": 0, "stream": True}, {}):
                httpx.post(url + route, json=body | more).raise_for_status()
    selected = ["--traces=traces", "-k", "test_replies_are", *PROCESS, "--json=r.json"]

    pinproof("check", "--llama", 9222, *selected)

    assert load("r.json")["checks"][0]["evidence"]["replay"] | {"ties": 0} == {
        "replayed": 15,
        "compared": 15,
        "sampled": 5,
        "ties": 0,
    }
    assert "t.jsonl:16: the answer has changed in its greedy form" in pinproof(
        "diff", 9222, wrapped("all-hashes"), *selected, status=1
    )
    assert load("r.json")["regressed"][-1]["replay"].startswith("pinproof diff 9222 bin:")
    pinproof("record", "--update", *ENGINE)
    assert json.loads(Path("traces/t.jsonl").read_text().split("\n")[0])["launch"].endswith("../t.jinja")
    pinproof("check", "--llama", 9222, *selected)


def test_embeddings_are_recorded_and_held_to_their_values():
    line = "--server-args=--embeddings --pooling mean -c 512"
    with running("record", *ENGINE, "--name=t", line) as (_, url):
        for more in ({}, {"encoding_format": "base64"}):
            httpx.post(f"{url}/v1/embeddings", json={"input": ["A sea", "A ship"]} | more).raise_for_status()
    pinproof("check", *ENGINE, "--traces=traces", "--only=deployment", line)
    trace = Path("traces/t.jsonl")

    trace.write_text(trace.read_text().replace("--pooling mean", "--pooling last"))

    assert "an embedding has moved" in pinproof("check", *ENGINE, "--traces=traces", "-k", "test_replies", status=1)


def test_bump_takes_the_newest_safe_build_and_says_what_blocks_the_others():
    """7880 to 9222 all drop a broken grammar; 8606 to 9222 also drop one with a count of 2,000."""
    Path("pins.toml").write_text('# ours\nllama = "b7880"  # the pin\n')
    selected = ["-k", f"{DROPPED_GRAMMAR} or (test_large_repetition and 2000)", *PROCESS]

    output = pinproof("bump", *selected, "--json=b.json")

    assert Path("pins.toml").read_text() == '# ours\nllama = "b8224"  # the pin\n'
    assert [each["pin"] for each in load("b.json")["blocked"]] == ["9222", "8646", "8606"] and "2,000 rules" in output
    pinproof("bump", "--to=9222", *selected, status=1)
    assert "b8224" in Path("pins.toml").read_text()


def test_build_that_was_never_observed_has_the_defects_of_its_neighbours(wrapped):
    Path("pins.toml").write_text('llama = "9222"\n')
    selected = ["-k", "test_broken_grammar or test_n_predict", *PROCESS]
    pinproof("check", "--llama", newer := wrapped("none"), *selected)

    pinproof("bump", "--to", newer, *selected)

    assert "7 known" in pinproof("check", *selected) and not Path("known-failures.toml").exists()


def test_grammar_says_whether_a_schema_or_a_tool_is_enforced():
    def tool(rule):
        parameters = {"type": "object", "properties": {"n": rule}, "required": ["n"], "additionalProperties": False}
        Path("tool.json").write_text(
            json.dumps({"type": "function", "function": {"name": "f", "parameters": parameters}})
        )
        return ["grammar", "tool.json", *ENGINE]

    assert "9222 enforces it" in pinproof(*tool({"type": "integer", "minimum": 1, "maximum": 9}))
    assert "is not enforced" in pinproof(*tool({"type": "integer", "multipleOf": 7}), status=1)
    assert "is not JSON" in pinproof(*tool({"type": "string", "pattern": r"^\d{4}$"}), status=1)
