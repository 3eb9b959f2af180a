"""What changed between two check reports."""

from typing import Any

from pinproof.errors import FAILED, HOLDS, UNVERIFIED
from pinproof.report.results import Json, header, label_of, raw_outcome, summary_of
from pinproof.report.text import plural

Entries = list[tuple[str, str]]  # name, detail


def _surface(report: Json, part: str) -> dict[str, Any] | None:
    found = [check["evidence"][part] for check in report["checks"] if part in check.get("evidence", {})]
    return {key: value for table in found for key, value in table.items()} if found else None


def _table_changes(old: Json, new: Json, part: str) -> Json:
    before, after = _surface(old, part), _surface(new, part)
    if before is None or after is None:
        before = after = {}

    def outermost(keys: set[str]) -> list[str]:
        return sorted(key for key in keys if not any(key.startswith((f"{other}.", f"{other}[")) for other in keys))

    changed = [key for key in sorted(before.keys() & after.keys()) if before[key] != after[key]]
    return {
        "added": outermost(after.keys() - before.keys()),
        "removed": outermost(before.keys() - after.keys()),
        "changed": [{"name": key, "old": before[key], "new": after[key]} for key in changed],
    }


def _rounding(before: Json, after: Json) -> list[str]:
    was, now = before.get("evidence", {}), after.get("evidence", {})
    notes = [note for note in now.get("rounding", ()) if note not in was.get("rounding", ())]
    if abs(now.get("golden_rounding", 0) - was.get("golden_rounding", 0)) > 0.015:
        notes.append(f"within {now.get('golden_rounding', 0)} of the golden, was {was.get('golden_rounding', 0)}")
    return notes


def compare_reports(old: Json, new: Json) -> Json:
    """Raw results are compared: a known failure still regresses, and so does passed -> unsupported."""
    before = {check["id"]: check for check in old["checks"]}
    pairs = [(before[check["id"]], check) for check in new["checks"] if check["id"] in before]
    moves = [(raw_outcome(was), raw_outcome(now), was, now) for was, now in pairs]
    regressed = [now for a, b, _, now in moves if a == "passed" and b in ("failed", "unsupported")]
    reasons = [f"the run on {label_of(each)} was interrupted" for each in (old, new) if each.get("partial")]
    reasons += [f"{label_of(each)}: {reason}" for each in (old, new) for reason in each.get("missing", ())]
    if absent := before.keys() - {check["id"] for check in new["checks"]}:
        reasons.append(f"{plural(len(absent), 'check')} ran on {label_of(old)} only, such as {min(absent)}")
    if not any(a in ("passed", "failed") and b != "error" for a, b, _, _ in moves):
        reasons.append("no check reached a verdict on both sides")
    unjudged = [now if b == "error" else was for a, b, was, now in moves if "error" in (a, b) and b != "passed"]
    if unjudged:
        reasons.append(f"{plural(len(unjudged), 'check')} could not be judged")
    sound_before = {now["id"] for a, _, _, now in moves if a in ("passed", "failed")}
    return header("diff") | {
        "regressed": regressed,
        "fixed": [now for a, b, _, now in moves if a == "failed" and b == "passed"],
        "gained": [now for a, b, _, now in moves if a == "unsupported" and b == "passed"],
        "new_failures": [
            now for now in new["checks"] if raw_outcome(now) == "failed" and now["id"] not in sound_before
        ],
        "failing_on_both": [now["id"] for a, b, _, now in moves if a == b == "failed"],
        "unjudged": unjudged,
        "rounding": [{"id": now["id"], "notes": notes} for was, now in pairs if (notes := _rounding(was, now))],
        **{part: _table_changes(old, new, part) for part in ("fields", "flags", "defaults")},
        "server_args": None,
        "speed": None,
        "reasons": reasons,
        "old": old,
        "new": new,
    }


def conclude_diff(diff: Json) -> Json:
    """Add `verdict` and `exit_status`."""
    slower = [case for case in diff["speed"] or () if case["slower"]]
    unlisted = [check for check in diff["new_failures"] if check["outcome"] == "failed"]
    refused = bool(diff["server_args"] and not diff["server_args"]["new"]["accepted"])
    harms = [plural(len(diff["regressed"]), "regression")] if diff["regressed"] else []
    harms += [plural(len(unlisted), "new failure")] if unlisted else []
    harms += [plural(len(slower), "slowdown")] if slower else []
    harms += ["your launch line is refused"] if refused else []
    status = FAILED if harms else UNVERIFIED if diff["reasons"] else HOLDS
    word = {FAILED: "REGRESSED", UNVERIFIED: "NOT VERIFIED", HOLDS: "SAFE"}[status]
    news = [*(harms or ["no regression"]), *([plural(len(diff["fixed"]), "fix", "fixes")] if diff["fixed"] else [])]
    checks = plural(len(diff["new"]["checks"]), "check")
    verdict = f"{word}: {label_of(diff['old'])} -> {label_of(diff['new'])}: {', '.join(news)} ({checks})"
    return diff | {"verdict": verdict, "exit_status": status}


def _explained(check: Json) -> tuple[str, str]:
    lines = [("now unsupported: " if check["outcome"] == "unsupported" else "") + summary_of(check)]
    if known := check.get("known"):
        lines.append(f"known: {known['reason']}" + (f" ({known['upstream']})" if known["upstream"] else ""))
    if "artifacts" in check:
        lines.append(f"reproduce: {check['artifacts']}/reproduce.sh")
    return check["id"], "\n".join(lines)


def _table_entries(changes: Json, verb: str) -> Entries:
    entries = [(f"{kind}: {', '.join(changes[kind])}", "") for kind in ("removed", "added") if changes[kind]]
    return entries + [(f"{verb}: {each['name']}: {each['old']} -> {each['new']}", "") for each in changes["changed"]]


def sections(diff: Json) -> list[tuple[str, Entries]]:
    """What every format shows after the verdict, in order. Empty sections are left out."""
    kinds = {
        check["id"]: next((key for key in ("api", "drift") if key in check.get("evidence", {})), "")
        for check in diff["regressed"]
    }

    def regressed(kind: str) -> Entries:
        return [_explained(check) for check in diff["regressed"] if kinds[check["id"]] == kind]

    def by_cause(checks: list[Json]) -> Entries:
        causes: dict[str, list[str]] = {}
        for check in checks:
            causes.setdefault(summary_of(check), []).append(check["id"])
        return [(ids[0] + (f" and {len(ids) - 1} more" if ids[1:] else ""), cause) for cause, ids in causes.items()]

    launch = diff["server_args"]
    found = [
        ("Regressions", regressed("")),
        ("Failures in what the old build could not do", [_explained(check) for check in diff["new_failures"]]),
        ("Fixes", [(check["id"], "") for check in diff["fixed"]]),
        ("Drift in golden traces", regressed("drift")),
        ("Rounding, which is not drift", [(each["id"], "\n".join(each["notes"])) for each in diff["rounding"]]),
        ("Response fields", _table_entries(diff["fields"], "retyped")),
        ("Flags", _table_entries(diff["flags"], "changed")),
        ("Defaults", _table_entries(diff["defaults"] | {"added": [], "removed": []}, "changed")),
        (
            "C API that no longer compiles",
            by_cause([check for check in diff["regressed"] if kinds[check["id"]] == "api"]),
        ),
        (
            "Your launch line",
            [(_launch_text(side, launch[side]), launch[side]["message"]) for side in ("old", "new")] if launch else [],
        ),
        ("Speed, as new time over old with its 95% interval", [(speed_text(case), "") for case in diff["speed"] or ()]),
        ("Newly supported", [(check["id"], "") for check in diff["gained"]]),
        ("Could not be judged", by_cause(diff["unjudged"])),
    ]
    return [(title, entries) for title, entries in found if entries]


def _launch_text(side: str, result: Json) -> str:
    return f"the {side} build {'accepts' if result['accepted'] else 'REFUSES'} it"


def speed_text(case: Json) -> str:
    if "skipped" in case:
        return f"{case['name']}: not timed: {case['skipped']}"
    verdict = " SLOWER" if case["slower"] else "" if case["decided"] else ", too noisy to tell"
    return f"{case['name']}: {case['ratio']:.2f} ({case['low']:.2f} to {case['high']:.2f}){verdict}"
