"""What the tests share: running the command as a user does, and small reports."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from pinproof.results.records import header
from pinproof.results.storage import report_from_json, report_to_json
from pinproof.results.verdict import decide

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "pinproof"]
PROCESS = ["--runtime", "process"]
# One quick check of each kind, for tests of the machinery around the checks.
QUICK = "test_cache_prompt_false_reuses_nothing and attention"
DROPPED_GRAMMAR = "grammar/test_enforcement.py::test_broken_grammar_is_not_silently_dropped[llama]"
SMOLLM = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def start(*words, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], env=os.environ | environment, **pipes)


def pinproof(*words, status=0, brief=False, **environment):
    """Everything that the command can print. Its exit status must be `status`, and it must show no traceback."""
    if not brief and words and words[0] in ("check", "diff", "merge", "bump"):
        words = (words[0], "-v", *words[1:])
    done = subprocess.run([*COMMAND, *map(str, words)], env=os.environ | environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    assert "Traceback" not in output, output
    return output


def load(path):
    return json.loads(Path(path).read_text())


def outcomes(path):
    return {each["id"]: each["outcome"] for each in load(path)["checks"]}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def check(name, outcome="passed", promise="cache", **more):
    return {"id": name, "promise": promise, "target": "llama", "outcome": outcome, "seconds": 0, "message": "", **more}


def report(*checks, pin="1", **more):
    targets = [{"name": "llama", "pin": pin, "runtime": "process"}]
    return report_to_json(report_from_json(header("check") | {"targets": targets, "checks": list(checks), **more}))


def verdict(new, old=None):
    return decide(report_from_json(new), old and report_from_json(old))


@contextmanager
def running(*words, **environment):
    """A `serve` or `record` command and its URL. It is ended as Ctrl-C would end it."""
    with start(*words, "--port", 0, **environment) as process:
        try:
            found = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
            assert found, process.stderr.read()
            yield process, found.group()
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(["git", *identity, *map(str, words)], check=True, capture_output=True, text=True).stdout


def write(files):
    """None deletes a file."""
    for name, content in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(files):
    write(files)
    git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", "Change")
