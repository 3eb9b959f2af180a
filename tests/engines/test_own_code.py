"""A user's own proxy, program and client, on branches that change nothing else."""

import sys
from pathlib import Path

import psutil
import pytest

from pinproof.builds import conda
from support import PROCESS, ROOT, commit, load, pinproof, write

PIN = {"LLAMA_CPP_VERSION": "b9222\n", ".gitignore": ".pinproof\n*.json\n"}
BASE = ["diff", "--base", "main", *PROCESS, "--json", "d.json"]
ITS_CHECKS = ["-k", "test_program"]
PROGRAM = """import datetime, openai
client, turns = openai.OpenAI(), []
for question in ("Who left?", "When?", "Why?"):
    system = {"role": "system", "content": "You keep the log of a harbour, and answer in few words. " * 4}
    turns.append({"role": "user", "content": question})
    reply = client.chat.completions.create(model="m", messages=[system, *turns], max_tokens=4, temperature=0)
    turns.append({"role": "assistant", "content": reply.choices[0].message.content})
"""


def regressions():
    return {each["id"].partition("::")[2].partition("[")[0]: each["summary"] for each in load("d.json")["regressed"]}


@pytest.mark.parametrize("stamp", ["datetime.datetime.now().isoformat()", "str(int(__import__('time').time()))"])
def test_time_at_the_start_of_a_prompt_is_red_for_the_lost_cache(stamp):
    commit(PIN | {"app.py": PROGRAM})
    write({"app.py": PROGRAM.replace('"content": "You', f'"content": {stamp} + "You')})

    pinproof(*BASE, *ITS_CHECKS, "--", sys.executable, "app.py", status=1)

    assert list(regressions()) == ["test_program_reuses_the_cache"]


def test_harmless_edit_of_a_program_is_green():
    commit(PIN | {"app.py": PROGRAM})
    write({"app.py": PROGRAM.replace("Why?", "And why was that?") + "print(turns)\n"})

    assert pinproof(*BASE, *ITS_CHECKS, "--", sys.executable, "app.py").startswith("SAFE")


def test_program_that_sends_nothing_has_verified_nothing():
    assert "has verified nothing" in pinproof(
        "check", "--llama", 9222, "-k", "test_program", *PROCESS, "--", "true", status=3
    )


def test_program_has_a_deadline_and_takes_its_children_along():
    words = ["check", "--llama", 9222, "-k", "test_program", *PROCESS, "--program-timeout", 1]

    assert "has not ended after 1 s" in pinproof(*words, "--", "sh", "-c", "sleep 600 & echo $! > pid; wait", status=1)

    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.fixture
def proxy():
    """The files of a repository with a C++ proxy."""
    headers = conda.environment("tools/nlohmann-json", ["nlohmann_json"]).path / "include"
    files = {path.name: path.read_text() for path in Path(__file__).with_name("proxy").iterdir()}
    settings = f"""proxy_build = 'make PREFIX="$PINPROOF_PREFIX" CXXFLAGS=-I{headers}'
proxy_start = './proxy "$PINPROOF_MODEL" "$PINPROOF_PORT" "$PINPROOF_PREFIX/bin"'
"""
    commit(PIN | files | {"pins.toml": settings})
    return files


@pytest.mark.parametrize(
    ("edit", "said"),
    [("#define NO_ROLLBACK", "when asked alone"), ("int gone = llama_kv_self_clear(0);", "no longer compiles")],
    ids=["no-rollback", "no-compile"],
)
def test_fault_of_an_own_proxy_is_a_regression(proxy, edit, said):
    write({"proxy.cpp": f"{edit}\n{proxy['proxy.cpp']}"})
    chosen = "jev and (the_same_alone and attention or nan_logits or over_its_context)"

    pinproof(*BASE, "-k", chosen, status=1)

    assert {each["outcome"] for each in load("d.json")["old"]["checks"]} == {"passed"}
    assert said in regressions()["test_question_is_the_same_alone_and_in_a_batch"]
    assert not Path("proxy").exists()


def test_branch_that_changes_only_the_client_is_judged():
    subject = ROOT / "harness" / "pinproof" / "subjects" / "llmos"
    files = {f"agent/{path.name}": path.read_text() for path in subject.iterdir() if path.is_file()}
    commit(PIN | files)
    write({"agent/cpu.py": files["agent/cpu.py"].replace('"cache_n"', '"cached"')})

    said = pinproof(*BASE, "--client", "agent:LlamaCppCPU", "-k", "test_client.py and cache_n_grows", status=1)

    assert "timings.cache_n" in said
