"""Posts a report on its pull request, as one comment that each push updates."""

import itertools
import os
import sys
from pathlib import Path

import httpx


def post(report: str, github: httpx.Client) -> None:
    mark = f"<!-- {os.environ['NAME'].encode().hex()} pinproof -->\n"
    comments, body = f"issues/{os.environ['PULL_REQUEST']}/comments", {"body": mark + report}
    for page in itertools.count(1):
        found = github.get(comments, params={"per_page": 100, "page": page}).raise_for_status().json()
        if ours := next((each for each in found if each["body"].startswith(mark)), None):
            github.patch(f"issues/comments/{ours['id']}", json=body).raise_for_status()
            return
        if len(found) < 100:
            break
    if not report.startswith("## pinproof: nothing to compare"):
        github.post(comments, json=body).raise_for_status()


if __name__ == "__main__" and (path := Path(sys.argv[1])).is_file():
    address = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/"
    try:
        with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {os.environ['GH_TOKEN']}"}) as client:
            post(path.read_text(encoding="utf-8"), client)
    except httpx.HTTPError as error:  # the verdict is the job's status, with or without its comment
        cause = str(error).splitlines()[0]
        print(f"::warning::pinproof could not post its comment, which needs `pull-requests: write`: {cause}")
