"""Tests each entry of fixtures/known-failures-chat.toml against reports of `pinproof check --artifacts`.

For one failure that the entry covers, with nothing of pinproof running:

  script   its reproduce.sh, on a plain llama-server, says that the fault shows
  written  on /completion, which has no template, grammar or parser, the probe writes what each chat dictates
  passes   another build passes the same check, with the same probe and oracle

The exit status is 1 if an entry is met by no failure, does not reproduce, or has neither of the other two.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx

from pinproof import resources
from pinproof.known import load_known_failures
from pinproof.models.parrot import Parrot
from pinproof.pins.install import install
from pinproof.pins.pin import parse_pin
from pinproof.runtime.process import free_port
from pinproof.verdicts.records import CheckResult

LIST = resources.KNOWN_FAILURES.with_name("known-failures-chat.toml")
END = int(Parrot("", (), (), 1).dictation([""], 0).strip("^;"), 16)


@dataclass(frozen=True)
class Run:
    pin: str
    checks: dict[str, CheckResult]

    @classmethod
    def read(cls, path):
        report = json.loads(Path(path).read_text())
        return cls(report["targets"][0]["pin"], {each["id"]: CheckResult(**each) for each in report["checks"]})

    @cached_property
    def environment(self):
        path = f"{install(parse_pin(self.pin)).server.parent}:{os.defpath}"
        return {"PATH": path, "OMP_NUM_THREADS": "1", "GGML_NO_BACKTRACE": "1"}


def reproduces(run, check):
    script = Path(check.artifacts, "reproduce.sh").resolve()
    return subprocess.run([script], env=run.environment, capture_output=True, timeout=300).returncode == 1


@contextmanager
def plain_server(run, check, launch):
    port = free_port()
    words = shlex.split(launch.replace("$port0", str(port)))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen(words, cwd=check.artifacts, env=run.environment, **quiet)
    try:
        options = {"trust_env": False, "verify": False, "timeout": 60, "headers": {"Connection": "close"}}
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as client:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").status_code == 200:
                        break
                time.sleep(0.1)
            yield client
    finally:
        server.kill()
        server.wait()


def dictated(body):
    """The tokens that a request's cues ask for, up to the first end of turn."""
    tokens = [int(cue, 16) for cue in re.findall(r"\^([0-9a-f]+);", json.dumps(body.get("messages")))]
    return tokens[: tokens.index(END)] if END in tokens else []


def is_written(run, check):
    """None where no reply is dictated, or the build refuses to show it."""
    exchanges = map(json.loads, Path(check.artifacts, "exchanges.jsonl").read_text().splitlines())
    bodies = [json.loads(each["request"]) for each in exchanges if each["path"] == "/v1/chat/completions"]
    chats = {json.dumps(body["messages"]): body for body in bodies if dictated(body)}
    if not chats:
        return None
    with plain_server(run, check, check.reproduction.servers[0].launch) as client:
        for body in chats.values():
            prompt = client.post("/apply-template", json=body)
            if prompt.status_code != 200:
                return None
            request = {"prompt": prompt.json()["prompt"], "n_predict": 500, "return_tokens": True}
            reply = client.post("/completion", json=request)
            if reply.status_code != 200:  # as for a text that is not UTF-8
                return None
            written = reply.json()["tokens"]
            if written not in (dictated(body), [*dictated(body), END]):
                return False
    return True


def failures(entry, runs):
    return [
        (run, check)
        for run in runs
        for check in run.checks.values()
        if check.raw == "failed" and check.artifacts and entry.covers(check.id, run.pin, "cpu")
        if entry.excuses(check.summary)
    ]


def passing(check, runs):
    """A shipped template that was given as --template has the same checks under its own name."""
    ids = {check.id.replace("yours.", origin) for origin in ("yours.", "ours.", "upstream.")}
    return sorted({run.pin for run in runs for each in ids & run.checks.keys() if run.checks[each].raw == "passed"})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reports", nargs="+", type=Run.read)
    parser.add_argument("-k", default="", help="only entries whose reason or checks hold this text")
    options = parser.parse_args()
    entries = [each for each in load_known_failures(LIST) if options.k in " ".join([each.reason, *each.checks])]
    unconfirmed = 0
    print("| Line | Defect | Build | script | written | passes |\n|", "--- |" * 6)
    for entry in entries:
        cells, confirmed = ["not met", "", "", ""], False
        if found := failures(entry, options.reports):
            run, check = max(found, key=lambda pair: bool(passing(pair[1], options.reports)))
            script, written, others = reproduces(run, check), is_written(run, check), passing(check, options.reports)
            words = {True: "yes", False: "NO", None: ""}
            cells = [run.pin, words[script], words[written], " ".join(others[-2:])]
            confirmed = script and written is not False and bool(written or others)
        unconfirmed += not confirmed
        print(f"| {entry.where.rpartition(':')[2]} | {entry.reason} |", " | ".join(cells), "|", flush=True)
    print(f"\n{len(entries) - unconfirmed} of {len(entries)} entries are confirmed.")
    return int(unconfirmed > 0)


if __name__ == "__main__":
    sys.exit(main())
