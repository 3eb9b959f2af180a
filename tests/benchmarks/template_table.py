"""Prints docs/chat.md's table of templates by builds from JSON reports of the thorough profile."""

import json
import re
import sys
from pathlib import Path

CASES = {"answer": "A", "thought": "T", "call": "C"}
CHECK = re.compile(rf"test_turn_comes_back\[llama-upstream\.(.+)-({'|'.join(CASES)})\]")


def mark(check, letter):
    if check["raw"] == "passed":
        return letter
    return "" if check["summary"].startswith("not derivable") else "-"


def main(paths):
    reports = [json.loads(Path(path).read_text()) for path in paths]
    builds = [report["targets"][0]["pin"] for report in reports]
    cells, reasons = {}, {}
    for build, report in zip(builds, reports, strict=True):
        for check in report["checks"]:
            if found := CHECK.search(check["id"]):
                name, case = found.groups()
                cells.setdefault(name, {}).setdefault(build, {})[case] = mark(check, CASES[case])
                if case == "answer" and check["summary"].startswith("not derivable"):
                    reasons[name] = check["summary"].split(": ")[1]
    print("| Template |", " | ".join(builds), "|\n|", "--- |" * (len(builds) + 1))
    left_out = {}
    for name in sorted(cells, key=str.lower):
        row = ["".join(cells[name].get(build, {}).get(case, "?") for case in CASES) for build in builds]
        if any(row):
            print(f"| {name} |", " | ".join(row), "|")
        else:
            left_out.setdefault(reasons[name], []).append(name)
    print(f"\n{len(cells) - sum(map(len, left_out.values()))} of {len(cells)} templates get a verdict.", end="")
    print(" Of the rest:\n" if left_out else "")
    for reason, names in left_out.items():
        print(f"- {reason}: {', '.join(names)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
