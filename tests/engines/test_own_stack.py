"""A user's own model, grammar, client and traffic."""

import itertools
import json
from pathlib import Path

import httpx
import pytest

from pinproof.system import resources
from support import PROCESS, SMOLLM, load, outcomes, pinproof, running

ENGINE = ["--llama", 9222, *PROCESS]
KEY = "key-that-must-not-be-stored"
ISA = resources.SUBJECTS / "llmos" / "isa.gbnf"


@pytest.fixture
def trace():
    """A growing prompt, plain and streamed, then a chat and a judgement."""
    with running("record", *ENGINE, "--name", "session") as (_, url):
        client, prompt = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=120), "Log 53. "
        for stream in (False, True, False):
            prompt += "The ferry left. "
            client.post("/completion", json={"prompt": prompt, "n_predict": 4, "temperature": 0, "stream": stream})
        chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4, "temperature": 0, "stream": True}
        assert "[DONE]" in client.post("/v1/chat/completions", json=chat).text
        asked = {"model": "jev-latest", "state": "It is late.", "questions": {"q": {"type": "noul"}}}
        assert client.post("/v1/systemone", json=asked).status_code == 200
    return Path("traces/session.jsonl")


def replay(*words, status=0):
    return pinproof("check", *ENGINE, "--traces", "traces", "-k", "test_traces", *words, status=status)


def test_recording_replays_and_holds_no_credential(trace):
    replay("--json", "report.json")

    assert list(outcomes("report.json").values()) == ["passed"] * 3
    assert len(trace.read_text().splitlines()) == 6 and KEY not in trace.read_text()
    assert "recorded with another model" in replay("--model", "probe:hybrid", status=2)


@pytest.mark.parametrize("selected", ["test_traces", "test_append_only_runs"])
def test_lost_cache_is_found_with_the_replay_and_without_it(trace, selected):
    replay("-k", selected, "--json", "sound.json")
    output = replay("-k", selected, "--mutant", "server-never-reuses", status=1)

    assert "cache_n is 0, but" in output
    (reuse,) = (each for each in load("sound.json")["checks"] if "append_only" in each["id"])
    assert [cached > length // 2 for length, cached in reuse["evidence"]["cache_trace"]] == [True, True]


@pytest.mark.parametrize("route", ["completions", "chat/completions", "messages", "responses"])
def test_lost_cache_is_found_on_each_route_when_conversations_take_turns(wrapped, route):
    with running("record", *ENGINE, "--server-args", "-c 4096 -np 2 --chat-template chatml") as (_, url):
        for count, name in itertools.product((1, 3), ("Ann", "Bob")):
            turns = [{"role": ("user", "assistant")[at % 2], "content": f"{name} rows. " * 9} for at in range(count)]
            body = {
                "completions": {"prompt": "".join(turn["content"] for turn in turns)},
                "responses": {"input": [turn | {"type": "message"} for turn in turns]},
            }.get(route, {"messages": turns})
            limits = {"max_tokens": 1, "max_output_tokens": 1, "temperature": 0, "logit_bias": [[65, 100]]}
            httpx.post(f"{url}/v1/{route}", json=body | limits, timeout=120).raise_for_status()
    options = ["check", *PROCESS, "--traces", "traces", "-k", "test_append_only_runs"]

    pinproof(*options, "--llama", 9222, "--json", "sound.json")

    assert len(load("sound.json")["checks"][0]["evidence"]["cache_trace"]) == 2
    assert "cache_n is 0, but" in pinproof(*options, "--llama", wrapped("no-cache"), status=1)


def test_drift_is_found_and_an_update_shows_and_mends_it(trace):
    lines = trace.read_text().splitlines()
    first = json.loads(lines[1])
    first["response"]["content"] = "####"
    trace.write_text("\n".join([lines[0], json.dumps(first), *lines[2:]]))

    assert "session.jsonl:2" in replay(status=1)
    output = pinproof("record", "--update", *ENGINE)
    assert "-####" in output and "1 reply changed" in output
    replay()


def test_real_model_gets_a_measured_tolerance_and_reasons_for_what_it_cannot_do():
    selected = "test_cache_prompt_false_reuses or test_options_end or TestMtp or test_usage_is_exact"

    output = pinproof(
        "check", *ENGINE, "--model", SMOLLM, "--models=own", "-k", selected, "--json", "report.json", status=3
    )

    assert "has no NextN layer" in output and "nothing of mtp was verified" in output
    assert set(outcomes("report.json").values()) == {"passed", "unsupported"}
    assert 0.05 <= load("report.json")["settings"]["measured_tolerance"] < 1


def test_own_client_is_held_to_the_client_checks():
    Path("mine.py").write_text(
        "from pinproof.subjects.llmos import LlamaCppCPU\n"
        "class Forgetful(LlamaCppCPU):\n"
        "    def _meta(self, reply):\n"
        "        return super()._meta(reply) | {'cache_n': None}\n"
    )

    output = pinproof("check", *ENGINE, "--client", "mine:Forgetful", "-k", "grows_with_the_trace", status=1)

    assert "last_meta has no cache_n" in output


def test_grammar_is_tried_on_a_build():
    Path("long.gbnf").write_text("root ::= [0-9]{1,5000}")

    sound = pinproof("grammar", ISA, *ENGINE, "--trigger", r"\{")

    assert "9222 enforces it" in sound and "the trigger fires" in sound and "aborts the server" in sound
    assert "not enforced" in pinproof("grammar", "long.gbnf", *ENGINE, status=1)
    assert "never fires" in pinproof("grammar", ISA, *ENGINE, "--trigger", "<call>", status=1)
