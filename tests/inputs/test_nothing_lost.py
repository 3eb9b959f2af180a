"""pinproof writes and deletes only what it made, and only once the command has been found valid."""

import json
import threading
from pathlib import Path

import pytest

from pinproof.checks.traces.store import claiming
from pinproof.commands.runs.acceptance import write_acceptance
from pinproof.config.known_failures import load_known_failures
from pinproof.system.cache import cached
from pinproof.system.files import write_json
from support import check, commit, pinproof, report, verdict


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "diff --json a.json b.json",
        "diff a.json b.json --json a.json",
        "diff a.json b.json --html link.json",
        "diff a.json b.json --json c.json --markdown ./c.json",
        "merge a.json --json a.json",
        "check --list --json pins.toml",
        "check --json pins.toml",
        "check --markdown t.jinja",
        "check --junit checks/test_it.py",
        "check --json g.gbnf",
        "check --json e.env",
        "check --json keys",
        "check --llama bin:server.sh --markdown server.sh",
        "diff 9222 bin:server.sh --markdown server.sh",
        "bisect 9222 bin:server.sh --json server.sh",
        "bisect 9222 src:tree --markdown tree/README.md",
        "bump --to src:tree --markdown tree/README.md",
        "diff src:tree 9222 --markdown tree/README.md",
        "check --server-args=--models-preset\tp.ini --markdown in-preset.jinja",
        "check --deployment compose.yml --markdown mounted.jinja",
        "check --json a.json --only=cahce",
        "check --json a.json -k test_brokn_grammar",
    ],
)
def test_refused_command_changes_nothing(words, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name in ("a.json", "b.json"):
        write_json(Path(name), report(check("x")))
    Path("link.json").symlink_to("b.json")
    Path("checks").mkdir()
    for name, text in {"checks/test_it.py": "def test_it(): assert 1", "t.jinja": "x", "g.gbnf": "x"}.items():
        Path(name).write_text(text)
    line = ". e.env; server --grammar-file g.gbnf --api-key-file keys"
    Path("pins.toml").write_text(f'llama = 9222\nchecks = "checks"\ntemplates = "t.jinja"\nserver_args = "{line}"')
    Path("e.env").write_text("A=1")
    Path("keys").write_text("k")
    Path("server.sh").touch(0o755)
    Path("tree").mkdir()
    for name in ("in-preset.jinja", "mounted.jinja", "server.sh", "tree/README.md", "tree/CMakeLists.txt"):
        Path(name).write_text("x")
    Path("p.ini").write_text("[a]\nmodel = probe:attention\nchat-template-file = in-preset.jinja\n")
    service = {"image": "ghcr.io/ggml-org/llama.cpp:server-b9222", "volumes": ["./mounted.jinja:/t.jinja"]}
    write_json(Path("compose.yml"), {"services": {"llm": service | {"command": "--chat-template-file /t.jinja"}}})
    before = everything()

    pinproof(*words.split(" "), status=2)

    assert everything() == before


STACK = {
    "compose.yaml": "include: [more.yaml]\nservices:\n  a:\n    image: ghcr.io/ggml-org/llama.cpp:server-b9222\n"
    "    command: -m probe:attention -c ${SIZE}\n    env_file: llm.env\n",
    "more.yaml": "services:\n  web:\n    image: nginx\n",
    ".env": "SIZE=512",
    "llm.env": "LLAMA_ARG_THREADS=1",
    "LLAMA_CPP_VERSION": "b9222",
    "Procfile": "web: llama-server -t 1 --port $PORT",
}


@pytest.mark.parametrize("command", ["diff --base main", "bump --to 8646"])
@pytest.mark.parametrize("name", STACK)
def test_report_replaces_no_file_that_the_search_has_read(command, name):
    commit(STACK)

    assert "would be lost" in pinproof(*command.split(), "--json", name, status=2)
    assert Path(name).read_text() == STACK[name]


def test_clean_frees_only_our_entries(own_cache):
    cached("models/ours", lambda folder: None)
    theirs = [
        own_cache / name for name in ("models/mine.gguf", "results/exp.csv", "work/a/b", "conda/envs/x", "builds/1/x")
    ]
    for path in [*theirs, own_cache / "results" / ("0" * 24) / "run.json"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    assert "2 entries" in pinproof("clean", "--dry-run")
    Path(own_cache, "locks", "in-use").unlink()  # this process holds it
    pinproof("clean", "s")

    assert sorted(path for path in own_cache.rglob("*") if path.is_file() and "locks" not in path.parts) == sorted(
        theirs
    )


def test_trace_that_is_being_recorded_is_not_updated():
    trace = Path("traces/shop.jsonl").absolute()
    with claiming(trace):
        trace.write_text(json.dumps({"format": 1}) + "\n")

        assert "another recorder is writing" in pinproof("record", "--update", "--llama=9222", status=2)


def test_acceptances_that_meet_are_all_kept():
    path = Path("known-failures.toml")
    path.write_text('[[failure]]\nchecks = "c"\nbuilds = 1\nreason = "r"\n' * 200)
    moves = [verdict(report(check(name, "failed"), pin="2"), report(check(name))) for name in "wxyz"]

    threads = [threading.Thread(target=write_acceptance, args=(each, path, "fine")) for each in moves]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))

    assert sorted(each.checks[0] for each in load_known_failures(path)[200:]) == list("wxyz")


def test_model_tells_another_file_of_the_same_size():
    path = Path(pinproof("model", "attention").strip())
    pinproof("model", "attention")
    path.write_bytes(zeros := bytes(path.stat().st_size))

    assert "left as it is" in pinproof("model", "attention", status=2) and path.read_bytes() == zeros
