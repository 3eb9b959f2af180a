"""Runs in pytest's main process: gathers results, writes the reports and sets the exit status."""

import time
from collections.abc import Generator
from contextlib import suppress
from functools import cached_property
from typing import Any

import pytest

from pinproof.config.targets import IK
from pinproof.errors import BAD_INPUT, FAILED, UNVERIFIED, PinproofError
from pinproof.plugin.facts import Facts, hardware, settings_of
from pinproof.plugin.runner import Runner
from pinproof.plugin.tracker import Tracker, group_of
from pinproof.results.records import Asked, CheckResult, Report, Settings, Shard, header
from pinproof.results.report import terminal
from pinproof.results.report.files import concluded, write_reports
from pinproof.results.shards import joined_models, joined_targets, joined_tolerances
from pinproof.results.storage import report_to_json
from pinproof.results.verdict import decide
from pinproof.system.files import user_path
from pinproof.system.outlet import cleared, publish_json
from pinproof.system.outputs import EarlierReports
from pinproof.system.progress import write_line
from pinproof.system.signals import interrupt_on_termination

_SAVE_EVERY_SECONDS = 2


class Reporter:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._standalone = runner, runner.standalone  # standalone: pytest itself says nothing
        self._facts: Facts | None = None
        self._checks: dict[str, CheckResult] = {}
        self._began = time.monotonic()
        self._tracker: Tracker | None = None
        self._save_at = 0.0
        self._interrupted = False
        self.text = ""

    def _absorb(self, news: Facts) -> Facts:
        old = self._facts or Facts()
        self._facts = old.but(
            **{name: value for name, value in news if value and name != "result"}
            | {
                "targets": joined_targets([*old.targets, *news.targets]),
                "models": joined_models([*old.models, *news.models]),
                "tolerances": joined_tolerances([*old.tolerances, *news.tolerances]),
                "missing": list(dict.fromkeys([*old.missing, *news.missing])),
            }
        )
        return self._facts

    def pytest_collection_finish(self) -> None:
        if self._runner.saw_checks:
            self._start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._start()

    def _start(self) -> None:
        interrupt_on_termination()
        with suppress(PinproofError):  # the run ends with it
            if not (self._standalone or self._runner.refusal or self._checks):
                EarlierReports(vars(self._runner.spec.reports)).discard()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (sent := report.__dict__.get("pinproof")):
            return
        facts, spec = self._absorb(news := Facts.model_validate(sent)), self._runner.spec
        assert news.result
        earlier = self._checks.get(news.result.id) if news.result.id in spec.repeats else None
        self._checks[news.result.id] = earlier.but(reruns=[*earlier.reruns, news.result]) if earlier else news.result
        if facts.refusal or earlier:
            return
        tracker = self._tracker = self._tracker or Tracker(facts, spec.quiet, shown=self._standalone)
        tracker.note(news.result)
        ends_its_target = news.result.target not in tracker.targets_left  # the next result may be a long build away
        is_building = tracker.targets_left == {IK.name} and not any(t.build for t in facts.targets if t.name == IK.name)
        if self._standalone and not spec.quiet and ends_its_target and is_building:
            self._show_verdict_so_far(facts)
        if spec.reports.json and ((began := time.monotonic()) > self._save_at or ends_its_target):
            with suppress(PinproofError):  # so that even SIGKILL leaves a report; an error is said at the end
                if not (path := user_path(spec.reports.json)).exists() or path.is_file():
                    publish_json(path, report_to_json(self._report(facts, finished=False)))
            # A large report is slow to write, and must not take more than a small share of the run.
            self._save_at = time.monotonic() + max(_SAVE_EVERY_SECONDS, 50 * (time.monotonic() - began))

    def _show_verdict_so_far(self, facts: Facts) -> None:
        """A first run compiles ik for minutes, which nobody should wait through for llama.cpp's verdict."""
        report = self._report(facts, finished=True)
        targets = [target for target in report.targets if target.name != IK.name]
        asked = report.asked.but(targets=[name for name in report.asked.targets if name != IK.name])
        verdict = decide(report.but(targets=targets, asked=asked, not_run=[], partial=False))
        write_line(f"pinproof: ik is still being built. Without it:\n\n{terminal.verdict_text(verdict)}\n")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get("pinproof"):
            self._absorb(Facts.model_validate(sent))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("", "", "") if self._standalone else None

    @cached_property
    def _settings(self) -> Settings:
        return settings_of(self._runner.spec)

    def _report(self, facts: Facts, finished: bool) -> Report:
        spec = self._runner.spec
        used = {*spec.named, *(group_of(each)[1] for each in facts.selected)}
        not_run = [each for each in facts.mine if each not in self._checks]
        plain = next((each.used for each in facts.tolerances if not each.setup), None)
        return Report(
            **header("check"),
            settings=self._settings.but(measured_tolerance=plain, stack=facts.stack),
            asked=Asked.by(spec).and_also(facts.inputs, facts.left_out),
            shard=Shard(index=spec.shard[0], count=spec.shard[1], selected=facts.selected) if spec.shard else None,
            hardware=hardware(facts.gpus),
            targets=[target for target in facts.targets if target.name in used],
            models=facts.models,
            tolerances=facts.tolerances,
            checks=list(self._checks.values()),
            spared=facts.spared,
            not_run=not_run,
            partial=not finished or bool(not_run),
            missing=[*(facts.refusal[:1] if facts.refusal else ()), *facts.missing],
            warnings=facts.warnings,
            seconds=round(time.monotonic() - self._began, 2),
        )

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None, None, None]:
        yield
        if self._tracker:
            self._tracker.close()
        if self._runner.saw_checks or self._runner.refusal:
            self._absorb(self._runner.facts())
        if not self._facts and not self._standalone:
            return
        facts = self._facts or Facts()
        if facts.refusal:
            self.text, session.exitstatus = f"pinproof: {facts.refusal[0]}", facts.refusal[1]
            if facts.refusal[1] == BAD_INPUT:
                return
        elif exitstatus == pytest.ExitCode.USAGE_ERROR:
            session.exitstatus = BAD_INPUT
            return
        elif session.config.option.collectonly:
            self.text = "\n".join(facts.mine) if self._standalone else ""
            session.exitstatus = 0 if facts.mine else UNVERIFIED
            return
        broke = exitstatus == pytest.ExitCode.INTERNAL_ERROR or self._interrupted or bool(facts.refusal)
        try:
            verdict = decide(self._report(facts, finished=not broke))
            if not facts.refusal:
                spec = self._runner.spec
                verdict = verdict if spec.is_child or spec.mutant else concluded(verdict, spec)
                self.text = terminal.verdict_text(verdict, spec.verbose or session.config.option.verbose > 0)
                others_failed = session.testsfailed > sum(
                    each.outcome in ("failed", "error") for each in verdict.new.checks
                )
                session.exitstatus = verdict.status or (FAILED if others_failed else 0)
            write_reports(verdict, self._runner.spec.reports)
        except PinproofError as error:
            self.text += f"\npinproof: {error}"
            session.exitstatus = session.exitstatus or UNVERIFIED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.text and not self._standalone:
            terminalreporter.write_sep("=", "pinproof")
            terminalreporter.write_line(cleared(self.text))
