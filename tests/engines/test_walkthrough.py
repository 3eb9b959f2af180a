"""Runs the shell blocks of docs/walkthrough.md, as they are written."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from support import ROOT, load


def test_walkthrough():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "walkthrough.md").read_text(), re.S)
    set_up, record, talk, replay, bump = blocks
    options = {"env": os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}, "text": True}

    subprocess.run(["sh", "-ec", set_up], check=True, **options)
    with subprocess.Popen(["sh", "-c", f"exec {record}"], stdout=subprocess.PIPE, **options) as recorder:
        try:
            assert "point your client at" in recorder.stdout.readline()
            subprocess.run(["sh", "-ec", talk], check=True, **options)
        finally:
            recorder.send_signal(signal.SIGINT)
        assert "recorded 3 exchanges" in recorder.communicate(timeout=60)[0]
    subprocess.run(["sh", "-ec", replay], check=True, **options)
    verdict = subprocess.run(["sh", "-ec", bump], check=True, stdout=subprocess.PIPE, **options).stdout

    assert verdict.startswith("SAFE: 8646 -> 9222")
    replayed = [check for check in load("diff.json")["new"]["checks"] if "test_traces" in check["id"]]
    assert [check["outcome"] for check in replayed].count("passed") == 2
