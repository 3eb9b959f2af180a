"""Brings a report that an earlier release stored up to today's keys."""

import re

from pinproof.config.spec import YOUR_CLIENT, YOUR_MODEL, YOUR_REFERENCE, YOUR_TRACES
from pinproof.results.old_messages import failure_in
from pinproof.results.records import LACKS, CheckResult, Report

_OF_THE_CLIENT = re.compile(r"\w+/test_(client|isa|context)\.py")
_OF_A_TRACE = re.compile(r"wire/test_traces\.py::\w+\[\w+-(.*)\]")


def migrated(report: Report, revision: int) -> Report:
    checks = report.checks
    if not any("parts" in check.model_fields_set for check in checks):
        checks = [_with_parts(check, report) for check in checks]
    if revision < 2:
        checks = [_with_its_need(_with_its_model(check, report)) for check in checks]
    return report.but(checks=list(map(_with_failure, checks)))


def _with_failure(check: CheckResult) -> CheckResult:
    check = check.but(reruns=list(map(_with_failure, check.reruns))) if check.reruns else check
    return check.but(failure=failure_in(check.said)) if check.seen == "failed" and not check.failure else check


def _with_parts(check: CheckResult, report: Report) -> CheckResult:
    """The first release did not say what of the user's a check verifies. It ran every check on their model."""
    settings, parts = report.settings, []
    if settings.traces and (trace := _OF_A_TRACE.fullmatch(check.id)):
        parts += [YOUR_TRACES, f"the trace {trace[1]}"]
    parts += [YOUR_CLIENT] if settings.client and _OF_THE_CLIENT.match(check.id) else []
    parts += [YOUR_REFERENCE] if "::test_agreement_study" in check.id else []
    parts += [YOUR_MODEL] if settings.model else []
    return check.but(parts=parts) if parts else check


def _with_its_need(check: CheckResult) -> CheckResult:
    was_withheld = check.seen == "unsupported" and "pass --allow-crashes" in check.said
    return check.but(evidence=check.evidence | {LACKS: "crashes"}) if was_withheld else check


def _with_its_model(check: CheckResult, report: Report) -> CheckResult:
    if check.parts or "-yours." in check.id or report.settings.profile == "thorough":
        return check.but(by_default=False, on_own_model=YOUR_MODEL in check.parts)
    return check
