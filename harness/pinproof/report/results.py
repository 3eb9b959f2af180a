"""The check report: a JSON document, and the rules that give it an exit status."""

import os
import platform
import re
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.errors import FAILED, HOLDS, UNVERIFIED, BadInput
from pinproof.files import check_format, parse_json, read_lines

FORMAT = 1
PROMISES, FOLDERS = resources.PROMISES, resources.FOLDERS
OUTCOMES = ("passed", "failed", "known", "unsupported", "error")
VERDICTS = {HOLDS: "HOLDS", FAILED: "FAILED", UNVERIFIED: "NOT VERIFIED"}
Json = dict[str, Any]


def hardware() -> Json:
    processor = platform.machine()
    with suppress(OSError):
        named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
        processor = named[1] if named else processor
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cores = len(os.sched_getaffinity(0))
    return {"cpu": processor, "cores": cores, "memory_gib": round(memory / 2**30), "system": platform.platform()}


def header(kind: str) -> Json:
    made = datetime.now(UTC).isoformat(timespec="seconds")
    return {"format": FORMAT, "kind": kind, "pinproof": metadata.version("pinproof"), "made": made}


def new_report(values: Any, keyword: str, facts: Json) -> Json:
    settings = {
        key: getattr(values, key) for key in ("seed", "profile", "device", "model", "client", "traces", "mutant")
    }
    shard = values.shard and re.fullmatch(r"(\d+)/(\d+)", values.shard.strip())
    return header("check") | {
        "settings": settings | {"k": keyword or None, "measured_tolerance": facts.get("tolerance")},
        "asked": {"targets": facts.get("named", []), "promises": facts.get("only", [])},
        "shard": {"index": int(shard[1]), "count": int(shard[2]), "selected": facts.get("selected", [])}
        if shard
        else None,
        "hardware": hardware() | {"gpus": facts.get("gpus", [])},
    }


def raw_outcome(check: Json) -> str:
    """The outcome before known failures are applied."""
    return str(check.get("raw") or {"known": "failed"}.get(check["outcome"], check["outcome"]))


def summary_of(check: Json) -> str:
    return str(check.get("summary") or check.get("message") or "")


def conclude(report: Json) -> Json:
    """Add `exit_status`, and `reasons` why the run verified less than was asked."""
    checks = report["checks"]
    judged = [check for check in checks if check["outcome"] in ("passed", "failed", "known")]
    reasons = list(report.get("missing", ()))
    if report.get("partial"):
        reasons.append(f"the run was interrupted, with {len(report.get('not_run', ()))} checks still to run")
    if errors := sum(check["outcome"] == "error" for check in checks):
        reasons.append(f"{errors} {'check' if errors == 1 else 'checks'} could not be judged")
    if not judged and not (report.get("shard") and report["shard"]["selected"]):
        reasons.append("no check reached a verdict" if checks else "no check was selected")
    elif not report.get("shard") and not report.get("partial"):  # shards are held to this when they are merged
        asked = report.get("asked", {})
        for promise in dict.fromkeys([*asked.get("promises", ()), *(check["promise"] for check in checks)]):
            if not any(check["promise"] == promise for check in judged):
                reasons.append(f"nothing of {promise} was verified; leave it out with --only if that is expected")
        for target in asked.get("targets", ()):
            serves = ("llama", "jev") if target == "llama" and "jev" not in asked["targets"] else (target,)
            if not any(check["target"] in serves for check in judged):
                reasons.append(f"nothing was verified on {target}")
    failed = any(check["outcome"] == "failed" for check in checks)
    return report | {"reasons": reasons, "exit_status": FAILED if failed else UNVERIFIED if reasons else HOLDS}


def load_report(path: Path, kinds: tuple[str, ...] = ("check",)) -> Json:
    report = parse_json("".join(line for _, line in read_lines(path)), path)
    if not isinstance(report, dict) or "format" not in report:
        raise BadInput(f"{path} is not a pinproof report")
    check_format(report["format"], FORMAT, path)
    if report.setdefault("kind", "check") not in kinds:
        raise BadInput(f"{path} is a {report['kind']} report; this needs one from `pinproof {kinds[0]} --json`")
    if report["kind"] != "check":
        return report
    for key, fields in (("targets", ("name", "pin", "runtime")), ("checks", ("id", "promise", "target", "outcome"))):
        rows = report.get(key)
        if not isinstance(rows, list) or not all(
            isinstance(row, dict) and all(isinstance(row.get(name), str) for name in fields) for row in rows
        ):
            raise BadInput(f"{path} is not a check report: `{key}` must list objects with {', '.join(fields)}")
    if odd := next((check for check in report["checks"] if check["outcome"] not in OUTCOMES), None):
        raise BadInput(f"{path}: {odd['id']} has the unknown outcome {odd['outcome']!r}")
    return conclude(report)


def label_of(report: Json) -> str:
    """The pins of a report, short enough for a column."""
    pins = [
        each.get("build", each["pin"]) if each["pin"].startswith(("src:", "bin:")) else each["pin"]
        for each in report["targets"]
    ]
    return report.get("label") or " + ".join(dict.fromkeys(pins)) or "nothing"


def script_of(steps: Json, summary: str) -> str:
    """A reproduction as a shell script."""

    def comment(title: str, text: str) -> list[str]:
        return [f"# {line}" for line in f"{title}: {text}".splitlines()]

    lines = [
        *comment("Expected", steps["expected"]),
        *comment("Found", summary),
        *comment("Last reply", steps["actual"]),
    ]
    for model in steps["models"]:
        origin = f"; `pinproof model {model['probe']}` writes it" if model["probe"] else ""
        lines += comment("Model", f"{model['file']} (sha256 {model['sha256']}{origin})")
    started = [server for server in steps["servers"] if server["launch"]]
    for index, server in enumerate(started):
        lines.append(f"{server['launch']} >server-{index}.log 2>&1 &\npid{index}=$!")
        lines.append(
            f"until curl -fs -o /dev/null {server['url']}/health; do kill -0 $pid{index} || exit; sleep 0.2; done"
        )
    if steps.get("omitted"):
        lines.append(
            f"# {steps['omitted']} earlier or long requests are left out here; the saved reproduce.sh has them"
        )
    lines += steps["requests"]
    lines += [f"kill $pid{index}" for index in range(len(started))]
    return "\n".join(lines) + "\n"
