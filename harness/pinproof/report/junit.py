"""Reports as JUnit XML."""

from xml.etree import ElementTree

from pinproof.report.changes import speed_text
from pinproof.report.provenance import provenance
from pinproof.report.results import Json, summary_of
from pinproof.report.text import printable

_TAGS = {"failed": "failure", "error": "error", "known": "skipped", "unsupported": "skipped"}


def _extra(name: str, outcome: str, message: str) -> Json:
    return {"id": name, "promise": "run", "target": "pinproof", "outcome": outcome, "message": message}


def _document(checks: list[Json], reasons: list[str], facts: list[tuple[str, str]]) -> str:
    if reasons:  # a CI system that reads only this file must not see green
        checks = [*checks, _extra("everything was verified", "error", "\n".join(reasons))]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="pinproof", tests=str(len(checks)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(sum(_TAGS.get(check["outcome"]) == tag for check in checks)))
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in facts:
        ElementTree.SubElement(properties, "property", name=printable(key), value=printable(value))
    for check in checks:
        group = printable(f"{check['target']}.{check['promise']}")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(check["id"]))
        case.set("time", str(check.get("seconds", 0)))
        if check["outcome"] in _TAGS:
            summary = printable(f"{check['outcome']}: {summary_of(check)}".splitlines()[0])
            ElementTree.SubElement(case, _TAGS[check["outcome"]], message=summary).text = printable(
                check.get("message", "")
            )
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def check_junit(report: Json) -> str:
    return _document(report["checks"], report["reasons"], provenance(report))


def diff_junit(diff: Json) -> str:
    """The new build's checks. A regression fails even if it is known; a failure on both builds does not."""
    outcomes = dict.fromkeys(diff["failing_on_both"], "known") | {check["id"]: "failed" for check in diff["regressed"]}
    checks = [check | {"outcome": outcomes.get(check["id"], check["outcome"])} for check in diff["new"]["checks"]]
    for case in diff["speed"] or ():
        outcome = "failed" if case["slower"] else "passed" if case.get("decided") else "unsupported"
        checks.append(_extra(f"speed: {case['name']}", outcome, speed_text(case)))
    if launch := diff["server_args"]:
        checks.append(
            _extra("launch line", "passed" if launch["new"]["accepted"] else "failed", launch["new"]["message"])
        )
    facts = [(f"{side} {key}", value) for side in ("old", "new") for key, value in provenance(diff[side])]
    return _document(checks, diff["reasons"], facts)
