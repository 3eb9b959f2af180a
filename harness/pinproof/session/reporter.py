"""Runs in pytest's main process: gathers results, writes the reports and sets the exit status."""

import time
from collections.abc import Generator
from typing import Any

import pytest

from pinproof.errors import BAD_INPUT, FAILED, UNVERIFIED, PinproofError
from pinproof.files import user_path, write_json
from pinproof.progress import say
from pinproof.report import terminal
from pinproof.report.files import write_reports
from pinproof.report.results import conclude, new_report
from pinproof.session.runner import Runner
from pinproof.signals import interrupt_on_termination

_SAVE_EVERY_SECONDS = 2


def _target_of(check_id: str) -> str:
    return check_id.partition("[")[2].partition("-")[0].rstrip("]")


class Reporter:
    def __init__(self, runner: Runner, standalone: bool) -> None:
        """`standalone` is for the CLI, where pytest itself says nothing."""
        self._runner, self._values, self._standalone = runner, runner.values, standalone
        self._facts: dict[str, Any] = {}
        self._targets: dict[str, dict[str, Any]] = {}
        self._models: dict[str, dict[str, Any]] = {}
        self._checks: list[dict[str, Any]] = []
        self._began = time.monotonic()
        self._saved = 0.0
        self._interrupted = False
        self.text = ""

    def _absorb(self, facts: dict[str, Any]) -> None:
        for target in facts.get("targets", ()):
            before = self._targets.get(target["name"], {})
            launches = list(dict.fromkeys([*before.get("launches", ()), *target["launches"]]))
            self._targets[target["name"]] = {**before, **target, "launches": launches}
        self._models |= {model["name"]: model for model in facts.get("models", ())}
        self._facts |= {key: value for key, value in facts.items() if value}

    def pytest_collection_finish(self) -> None:
        if self._runner.saw_checks:
            interrupt_on_termination()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        interrupt_on_termination()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (facts := report.__dict__.get("pinproof")):
            return
        self._absorb(facts)
        self._checks.append(check := facts["result"])
        if self._standalone and not self._values.quiet and "refusal" not in facts:
            self._show_progress(check)
        if self._values.json and time.monotonic() - self._saved > _SAVE_EVERY_SECONDS and "refusal" not in facts:
            self._saved = time.monotonic()
            try:  # so that even SIGKILL leaves a report
                if not (path := user_path(self._values.json)).exists() or path.is_file():
                    write_json(path, self._report(finished=False))
            except PinproofError:
                pass  # said at the end

    def _show_progress(self, check: dict[str, Any]) -> None:
        def group(check_id: str) -> tuple[str, str]:
            return check_id.partition("/")[0], _target_of(check_id)

        if check["outcome"] == "failed":
            say(f"FAILED {check['id']}")
        done = [each for each in self._checks if group(each["id"]) == group(check["id"])]
        if len(done) == sum(group(each) == group(check["id"]) for each in self._facts.get("mine", ())):
            pin = self._targets[check["target"]]["pin"]
            say(f"{check['target']} {pin} {group(check['id'])[0]}: {terminal.tally(done)}")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._absorb(getattr(node, "workeroutput", {}).get("pinproof", {}))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("", "", "") if self._standalone else None

    def _report(self, finished: bool) -> dict[str, Any]:
        report = new_report(self._values, self._runner.config.option.keyword, self._facts)
        used = {_target_of(each) for each in self._facts.get("selected", ())}
        done = {check["id"] for check in self._checks}
        report |= {
            "targets": [
                target for name, target in self._targets.items() if name in used or name in report["asked"]["targets"]
            ],
            "models": list(self._models.values()),
            "checks": self._checks,
            "not_run": [each for each in self._facts.get("mine", ()) if each not in done],
            "seconds": round(time.monotonic() - self._began, 2),
        }
        report["partial"] = not finished or bool(report["not_run"])
        return conclude(report)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, None, None]:
        yield
        if self._runner.saw_checks:
            self._absorb(self._runner.facts())
        if not self._facts and not self._standalone:
            return
        if refusal := self._facts.get("refusal"):
            self.text, session.exitstatus = f"pinproof: {refusal[0]}", refusal[1]
            if refusal[1] == BAD_INPUT or not self._values.json:
                return
        elif exitstatus == pytest.ExitCode.USAGE_ERROR:
            session.exitstatus = BAD_INPUT
            return
        elif session.config.option.collectonly:
            self.text = "\n".join(self._facts.get("mine", ())) if self._standalone else ""
            session.exitstatus = 0 if self._facts.get("mine") else UNVERIFIED
            return
        broke = exitstatus == pytest.ExitCode.INTERNAL_ERROR or self._interrupted or bool(refusal)
        report = self._report(finished=not broke)
        if refusal:
            report["reasons"].insert(0, refusal[0])
        else:
            self.text = terminal.check_text(report, details=self._standalone)
            others_failed = session.testsfailed > sum(check["outcome"] in ("failed", "error") for check in self._checks)
            session.exitstatus = report["exit_status"] or (FAILED if others_failed else 0)
        try:
            write_reports(report, self._values)
        except PinproofError as error:
            self.text += f"\npinproof: {error}"
            session.exitstatus = session.exitstatus or UNVERIFIED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.text and not self._standalone:
            terminalreporter.write_sep("=", "pinproof")
            terminalreporter.write_line(self.text)
