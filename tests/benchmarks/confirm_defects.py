"""Tests each defect of fixtures/defects/chat.toml against reports of `pinproof check --artifacts`.

For one failure that the defect explains, with nothing of pinproof running:

  script   its reproduce.sh, on a plain llama-server, says that the fault shows
  written  on /completion, which has no template, grammar or parser, the probe writes what each chat dictates
  passes   another build passes the same check, with the same probe and oracle

The exit status is 1 if a defect is met by no failure, does not reproduce, or has neither of the other two.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import httpx

from pinproof.builds.pins import parse_pin
from pinproof.models.probes.parrot import Parrot
from pinproof.results.defects.catalogue import shipped_catalogue
from pinproof.results.records import CheckResult
from pinproof.results.storage import read_report
from pinproof.servers.runtime.process import free_port
from pinproof.system import resources

CHAT = tomllib.loads((resources.DEFECTS / "chat.toml").read_text())
END = int(Parrot("", (), (), 1).dictation([""], 0).strip("^;"), 16)


@dataclass(frozen=True)
class Run:
    pin: str
    checks: dict[str, CheckResult]

    @classmethod
    def read(cls, path):
        report = read_report(Path(path))
        return cls(report.targets[0].pin, {each.id: each for each in report.checks})

    @cached_property
    def environment(self):
        path = f"{parse_pin(self.pin).install().server.parent}:{os.defpath}"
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


def failures(defect, runs):
    return [
        (run, check)
        for run in runs
        for check in run.checks.values()
        if check.raw == "failed" and check.artifacts and defect.is_shown_by(check.fault)
        if any(each.defect is defect for each in shipped_catalogue().exposures(check.id))
    ]


def passing(check, runs):
    """A shipped template that was given as --template has the same checks under its own name."""
    ids = {check.id.replace("yours.", origin) for origin in ("yours.", "ours.", "upstream.")}
    return sorted({run.pin for run in runs for each in ids & run.checks.keys() if run.checks[each].raw == "passed"})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reports", nargs="+", type=Run.read)
    parser.add_argument("-k", default="", help="only defects whose name holds this text")
    options = parser.parse_args()
    defects = [each for name, each in shipped_catalogue().defects.items() if name in CHAT and options.k in name]
    unconfirmed = 0
    print("| Defect | Build | script | written | passes |\n|", "--- |" * 5)
    for defect in defects:
        cells, confirmed = ["not met", "", "", ""], False
        if found := failures(defect, options.reports):
            run, check = max(found, key=lambda pair: bool(passing(pair[1], options.reports)))
            script, written, others = reproduces(run, check), is_written(run, check), passing(check, options.reports)
            words = {True: "yes", False: "NO", None: ""}
            cells = [run.pin, words[script], words[written], " ".join(others[-2:])]
            confirmed = script and written is not False and bool(written or others)
        unconfirmed += not confirmed
        print(f"| {defect.name} |", " | ".join(cells), "|", flush=True)
    print(f"\n{len(defects) - unconfirmed} of {len(defects)} defects are confirmed.")
    return int(unconfirmed > 0)


if __name__ == "__main__":
    sys.exit(main())
