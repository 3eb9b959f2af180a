"""The Action's scripts, with a GitHub of our own."""

import json
import os
import subprocess
import sys
from pathlib import Path

from pinproof.servers.relay import json_response
from support import ROOT, commit, write

SCRIPTS = ROOT / ".github" / "action"


def test_pull_request_that_touches_nothing_passes_and_fetches_no_cache(tmp_path):
    commit({"LLAMA_CPP_VERSION": "b8646", ".gitignore": "temp"})
    write({"a.txt": "other", "temp/output": ""})
    Path("temp/pinproof").symlink_to(Path(sys.executable).parent.parent)
    places = {"RUNNER_TEMP": f"{tmp_path}/temp", "GITHUB_OUTPUT": "temp/output", "GITHUB_STEP_SUMMARY": "temp/summary"}
    variables = os.environ | places | {"BASE": "main", "DEVICE": "", "ARGUMENTS": "-k 'a or b'"}

    for step in ("plan", "run"):
        subprocess.run([SCRIPTS / "diff.sh", step], env=variables, check=True)

    assert "builds=" not in Path("temp/output").read_text() and "nothing to compare" in Path("temp/summary").read_text()
    write({"LLAMA_CPP_VERSION": "b9222"})
    subprocess.run([SCRIPTS / "diff.sh", "plan"], env=variables, check=True)
    assert "builds=" in Path("temp/output").read_text()


def test_one_comment_is_updated_on_each_push(serve):
    comments = [{"id": 0, "body": "Looks good."}]

    def github(request):
        if request.method == "POST":
            comments.append({"id": len(comments)} | json.loads(request.body))
        elif request.method == "PATCH":
            comments[int(request.path.rpartition("/")[2])] |= json.loads(request.body)
        return json_response(comments)

    variables = {
        "GITHUB_API_URL": serve(github),
        "GITHUB_REPOSITORY": "a/b",
        "PULL_REQUEST": "1",
        "GH_TOKEN": "t",
        "NAME": "x",
    }
    seen = []
    for word in ("nothing to compare", "REGRESSED", "SAFE"):
        write({"diff.md": f"## pinproof: {word}"})
        subprocess.run([sys.executable, SCRIPTS / "comment.py", "diff.md"], env=os.environ | variables, check=True)
        seen.append([each["body"].rpartition(": ")[2] for each in comments[1:]])

    assert seen == [[], ["REGRESSED"], ["SAFE"]]
