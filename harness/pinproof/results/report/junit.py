"""Reports as JUnit XML. It is red exactly where the verdict is."""

from dataclasses import dataclass
from xml.etree import ElementTree

from pinproof.errors import FAILED, UNVERIFIED
from pinproof.results.report.provenance import provenance
from pinproof.results.report.sections import speed_text
from pinproof.results.verdict import Ruling, Standing, Verdict
from pinproof.system.text import headline, printable

_WORDS = {Standing.CARRIED: "known", Standing.UNLISTED: "failing on both builds", Standing.UNJUDGED: "error"}


@dataclass(frozen=True)
class _Case:
    name: str
    tag: str  # failure, error, skipped, or none
    summary: str
    text: str = ""
    group: str = "pinproof.run"
    seconds: float = 0


def _case(ruling: Ruling) -> _Case:
    check = ruling.unjudged.check
    tag = {FAILED: "failure", UNVERIFIED: "error"}.get(ruling.status, "" if check.seen == "passed" else "skipped")
    word = _WORDS.get(ruling.standing, ruling.standing.name.lower())
    word += "" if ruling.relied_on else ", outside what you rely on"
    word += f" ({ruling.entry.listing.reason})" if ruling.entry and ruling.entry.listing.own else ""
    text = check.message or check.said
    return _Case(check.id, tag, f"{word}: {check.said}", text, f"{check.target}.{check.promise}", check.seconds)


def junit_xml(verdict: Verdict) -> str:
    cases = list(map(_case, verdict.rulings))
    for timed in verdict.speed or ():
        tag = "failure" if timed.blocks else "" if timed.decided else "skipped"
        cases.append(_Case(f"speed: {timed.name}", tag, speed_text(timed)))
    if verdict.reasons:  # a CI system that reads only this file must not see green
        cases.append(_Case("everything was verified", "error", verdict.reasons[0], "\n".join(verdict.reasons)))
    cases += [_Case(f"not covered: {each}", "skipped", each) for each in verdict.not_covered]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="pinproof", tests=str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(sum(case.tag == tag for case in cases)))
    properties = ElementTree.SubElement(suite, "properties")
    for side, report in {"old ": verdict.old, "new ": verdict.new}.items() if verdict.old else [("", verdict.new)]:
        for key, value in provenance(report):
            ElementTree.SubElement(properties, "property", name=printable(side + key), value=printable(value))
    for case in cases:
        names = {"classname": printable(case.group), "name": printable(case.name), "time": str(case.seconds)}
        element = ElementTree.SubElement(suite, "testcase", names)
        if case.tag:
            detail = ElementTree.SubElement(element, case.tag, message=printable(headline(case.summary)))
            detail.text = printable(case.text or case.summary)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
