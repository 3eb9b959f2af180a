"""Markers in each kind of input reach no byte that a command writes or prints."""

import json
import os
import random
import stat
import string
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from pinproof.models.probes.named import probe
from support import COMMAND, PROCESS, pinproof, running

KINDS = "typed proxy key token alias several filed inherited file model prompt header field".split()  # noqa: SIM905
OUTPUTS = [f"--{name}=out/report.{name}" for name in ("json", "junit", "markdown", "html")] + ["--artifacts=out"]
DIES_TALKING = """#!/bin/sh
case "$*" in *--help*|*--version*) exec {server} "$@";; esac
echo "error: started with $*"; env; {python} -c 'import json, os; print(json.dumps(dict(os.environ)), dict(os.environ))'
echo "error: cannot use $* $PGPASSWORD $INHERITED"; exit 1
"""


class Planted:
    """A project whose every input holds a marker of its own."""

    def __init__(self, seed, build):
        draw = random.Random(seed)
        self.marks = marks = {kind: "".join(draw.choices(string.ascii_letters, k=11)) + "7" for kind in KINDS}
        self.token = "ghp_" + "".join(draw.choices(string.ascii_letters + string.digits, k=24)) + marks["prompt"]
        odd = draw.choice(["", "'\"", "<&>", "\\é", " x"])
        Path("in").mkdir()
        Path("in/sa.json").write_text(marks["file"])
        Path("in/llama.env").write_text(f"export LLAMA_ARG_TAGS={marks['filed']}\n")
        (model := Path(f"in/{marks['model']}.gguf")).write_bytes(probe("attention").path.read_bytes())
        (dying := Path("in/dies")).write_text(DIES_TALKING.format(server=build.server, python=sys.executable))
        dying.chmod(0o755)
        self.environment = {
            "ALIAS": odd + marks["alias"],
            "SEVERAL": f'-c 512 --chat-template-kwargs {{"a":"{marks["several"]}"}}',
            "MODEL": str(model),
            "INHERITED": marks["inherited"] + odd,
        }
        flags = [
            '--alias "$ALIAS"',
            "$SEVERAL",
            "-m $MODEL",
            f"{draw.choice(['--api_key', '--api-key'])} {marks['key']}",
        ]
        flags.append(f"{draw.choice(['--hf_token', '-hft'])} {marks['token']}")
        self.line = (
            f"source in/llama.env\nPGPASSWORD={marks['typed']} https_proxy=http://me:{marks['proxy']}@127.0.0.1:1 "
            f"GOOGLE_APPLICATION_CREDENTIALS=in/sa.json llama-server {' '.join(draw.sample(flags, len(flags)))}"
        )

    def run(self, *words, status=0):
        return pinproof(*words, status=status, **self.environment)

    def found_in(self, printed):
        """The kinds whose marker is in that text, or in the name or the bytes of any file outside `in`."""
        data = [printed.encode()]
        for path in (each for each in Path().rglob("*") if each.parts[0] != "in"):
            data += [os.fsencode(path.resolve()), path.read_bytes() if path.is_file() else b""]
            if path.is_file() and zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    data += map(archive.read, archive.namelist())
        return {kind for kind, mark in self.marks.items() if any(mark.encode() in each for each in data)}


def red_diff(planted):
    return ["diff", "9222", "bin:in/dies", "-k", "test_line", "--server-args", planted.line, *PROCESS, *OUTPUTS]


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_red_diff_leaks_nothing_and_its_reproduction_says_what_it_needs(seed, build):
    planted = Planted(seed, build)

    printed = planted.run(*red_diff(planted), "--accept", "fine", status=1)

    assert "cannot use" in printed and "$PGPASSWORD" in printed, "the server's words are not shown at all"
    assert planted.found_in(printed) == set()
    script = next(Path("out").glob("bin*/*line_starts*/reproduce.sh"))
    done = subprocess.run([script], capture_output=True, text=True)
    assert done.returncode == 2
    assert all(f"set the variable {name}" in done.stderr for name in ("PGPASSWORD", "ALIAS", "MODEL"))


def test_markers_are_found_when_the_outlet_is_bypassed(build):
    planted = Planted(0, build)
    Path("in/sitecustomize.py").write_text("from pinproof.system import outlet\noutlet._without = lambda text, _: text")
    environment = os.environ | planted.environment | {"PYTHONPATH": str(Path("in").absolute())}

    done = subprocess.run([*COMMAND, *red_diff(planted)], env=environment, capture_output=True, text=True)

    assert {"typed", "alias", "inherited"} <= planted.found_in(done.stdout + done.stderr)


def test_init_record_replay_and_bump_leak_nothing(build):
    planted = Planted(3, build)
    marks, printed = planted.marks, planted.run("init", "--server-args", planted.line)
    Path("pins.toml").write_text(Path("pins.toml").read_text().replace('# traces = "', 'traces = "'))
    Path("traces").mkdir()
    with running("record", "--server-args", planted.line, *PROCESS, **planted.environment) as (recorder, url):
        headers = {"Authorization": f"Bearer {marks['key']}", "X-Team": marks["header"]}
        for text in ("High tide", f"Use {planted.token}"):
            fields = {"temperature": 0, "max_tokens": 4, "metadata": {"team": marks["field"]}}
            for route, body in (("completions", {"prompt": text}), ("responses", {"input": text, "stream": True})):
                body |= fields | {"max_output_tokens": 4}
                assert httpx.post(f"{url}/v1/{route}", json=body, headers=headers).status_code == 200
        recorder.terminate()
        printed += recorder.stdout.read() + recorder.stderr.read()
    assert "recorded 2 exchanges" in printed, printed[-900:]

    printed += planted.run("check", "-k", "test_replies_are_as_recorded", *PROCESS, *OUTPUTS)
    printed += planted.run("record", "--update", *PROCESS)
    printed += planted.run("bump", "--to", "bin:in/dies", "-k", "test_line", *PROCESS, *OUTPUTS, status=1)

    assert planted.found_in(printed) == set()


@pytest.mark.nightly
def test_bundle_leaks_nothing(build):
    planted = Planted(4, build)
    Path("in/pins.toml").write_text(f"llama = 9222\nserver_args = {json.dumps('cd ..; ' + planted.line)}")

    printed = planted.run("bundle", "--pins", "in/pins.toml", "b.pyz")

    assert planted.found_in(printed) == set()


def test_users_model_and_files_are_named_and_never_brought(wrapped, marked_model):
    Path("g.gbnf").write_text('root ::= "private"')
    line = f"-m {marked_model} --grammar-file g.gbnf"

    pinproof("check", "--llama", wrapped("empty-text"), "-k", "test_line", "--server-args", line, *OUTPUTS, status=1)

    script = next(Path("out").glob("*/*/reproduce.sh"))
    assert {path.name for path in script.parent.iterdir()} == {"reproduce.sh", "server.log", "exchanges.jsonl"}
    said = subprocess.run([script], capture_output=True, text=True).stderr
    assert f"put marked.gguf (sha256 {probe('attention').sha256})" in said and "put g.gbnf" in said


def test_twin_of_a_private_model_is_private_and_runs_in_a_container(marked_model):
    marked_model.chmod(0o600)

    name = pinproof("model", f"twin:{marked_model}").split()[-1]
    pinproof("check", "--llama", 9222, "--model", f"twin:{marked_model}", "--models=own", "-k", "test_grammar_ends")

    assert stat.S_IMODE(Path(name).stat().st_mode) == 0o600
