"""Runs in each pytest process that executes checks: selects them, and gives each its result."""

import uuid
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from hypothesis.configuration import set_hypothesis_home_dir

from pinproof.checks.search import budget
from pinproof.clients.journal import journal
from pinproof.errors import BadInput, PinproofError, Unsupported
from pinproof.files import user_path
from pinproof.known import KnownFailure, build_name
from pinproof.pins.cache import cache_root
from pinproof.session import artifacts, selection
from pinproof.session.options import make_plan
from pinproof.session.selection import Check
from pinproof.session.stage import Stage
from pinproof.session.verdict import Verdict, judge

CHECK = pytest.StashKey[Check]()
RUNNER = pytest.StashKey["Runner"]()
THOROUGH_SCALE = 8


class Runner:
    def __init__(self, config: pytest.Config, values: Any) -> None:
        self.config, self.values = config, values
        self.refusal: PinproofError | None = None  # why the run cannot start or go on
        self.selected: list[str] = []  # before sharding
        self.mine: list[str] = []
        self.saw_checks = False
        self._seconds = 0.0

    @cached_property
    def stage(self) -> Stage:
        stage = Stage(make_plan(self.values))
        set_hypothesis_home_dir(cache_root() / "hypothesis")
        return stage

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if selection.TARGET_FIXTURE in metafunc.fixturenames:
            self.saw_checks = True
            try:
                if not self.refusal:
                    selection.parametrize(metafunc, self.stage)
            except PinproofError as refusal:
                self.refusal = refusal

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        checks = {item: check for item in items if (check := selection.describe(item))}
        try:
            wanted = selection.Filter(self.stage, self.config) if checks and not self.refusal else None
        except PinproofError as refusal:
            self.refusal = refusal
        for item, check in checks.items():
            item.stash[CHECK] = check
            item.extra_keyword_matches.add(check.id)
        self._keep(
            items,
            [] if self.refusal else [i for i in items if i not in checks or (wanted and wanted.wants(i, checks[i]))],
        )
        yield  # pytest applies -k and -m here
        if self.refusal or not checks:
            return
        # llama.cpp first, so that its results appear while ik is still building.
        order = list(self.stage.targets)
        items.sort(key=lambda item: order.index(checks[item].target) if item in checks else -1)
        self.selected = self.mine = [checks[item].id for item in items if item in checks]
        if self.stage.plan.shard:
            index, count = self.stage.plan.shard
            self.mine = sorted(self.selected)[index - 1 :: count]
            self._keep(items, [item for item in items if item not in checks or checks[item].id in self.mine])

    def _keep(self, items: list[pytest.Item], kept: list[pytest.Item]) -> None:
        self.config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self.config.option.collectonly:
            for name in dict.fromkeys(item.stash[CHECK].target for item in session.items if CHECK in item.stash):
                self.stage.targets[name].prepare()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not (check := item.stash.get(CHECK, None)):
            return
        target = self.stage.targets[check.target]
        journal.begin_check()
        self._seconds = 0.0
        for other in self.stage.targets.values():
            if isinstance(error := other.install_error, BadInput):
                self.refusal = error
                item.session.shouldstop = str(error)
        target.build  # noqa: B018 - waits for it
        if item.get_closest_marker("disruptive") and target.attached and not self.values.allow_crashes:
            raise Unsupported("can crash the server, which is attached by URL; pass --allow-crashes to run it")
        thorough = self.values.profile == "thorough"
        budget.seed, budget.check_id, budget.issued = self.values.seed, check.id, 0
        budget.scale = THOROUGH_SCALE if thorough else 1
        budget.salt = uuid.uuid4().hex if target.attached else ""
        budget.shrink_seconds = 0 if self.values.mutant or self._listed(check) else 20 if thorough else 3

    def _listed(self, check: Check) -> list[KnownFailure]:
        target = self.stage.targets[check.target]
        if not target.installed:
            return []
        alias = self.values.known_as and target.pin.kind not in ("build", "crate")
        build = build_name(self.values.known_as) if alias else target.installed.identity
        return [known for known in self.stage.plan.known if known.covers(check.id, build, self.values.device)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        check = item.stash.get(CHECK, None)
        if not check or call.when == "teardown":
            return report
        self._seconds += call.duration
        if call.when == "setup" and not call.excinfo:
            return report
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, BadInput):
            self.refusal = error
            item.session.shouldstop = str(error)
        pool = self.stage.context.pool
        error = pool.crash() or error
        # The lists were made on the probe models; another model may not reach the defect.
        strict = not (self.stage.context.own_model or self.stage.targets[check.target].attached)
        verdict = judge(error, self._listed(check), strict)
        result = self._result(check, verdict, error)
        pool.end_check(suspect=verdict.outcome == "failed" and not self.values.mutant)
        report.outcome = {"passed": "passed", "known": "skipped", "unsupported": "skipped"}.get(
            verdict.outcome, "failed"
        )  # type: ignore[assignment]
        if report.outcome == "skipped":
            report.longrepr = (str(item.path), item.location[1] or 0, result["message"])
        elif report.outcome == "failed" and (isinstance(error, PinproofError | AssertionError) or not error):
            report.longrepr = result["message"]
        if verdict.known:
            report.wasxfail = verdict.known.reason
        report.__dict__["pinproof"] = {"result": result, **self.facts()}
        return report

    def facts(self) -> dict[str, Any]:
        """What the reporting process needs to know; under xdist that is another one."""
        refusal = {"refusal": [str(self.refusal), self.refusal.exit_status]} if self.refusal else {}
        if "stage" not in vars(self):
            return refusal
        context = self.stage.context
        return refusal | {
            "targets": [target.facts() for target in self.stage.targets.values()],
            "models": [{"name": model.name, "sha256": model.sha256} for model in context.models_used.values()],
            "tolerance": context.measured_tolerance,
            "gpus": context.gpu_facts,
            "selected": self.selected,
            "mine": self.mine,
            "named": self.stage.plan.named,
            "only": self.stage.plan.only,
        }

    def _result(self, check: Check, verdict: Verdict, error: BaseException | None) -> dict[str, Any]:
        result: dict[str, Any] = {
            **vars(check),
            "outcome": verdict.outcome,
            "raw": verdict.raw,
            "seconds": round(self._seconds, 3),
            "engine_seconds": round(journal.engine_seconds, 3),
            "summary": verdict.summary,
            "evidence": {**journal.evidence, **getattr(error, "evidence", {})},
        }
        lines = [verdict.summary]
        if verdict.known:
            result["known"] = {"reason": verdict.known.reason, "upstream": verdict.known.upstream}
            lines.insert(0, f"known: {verdict.known.reason}")
        if verdict.raw == "failed" or (verdict.outcome == "error" and journal.exchanges):
            lines.insert(0, f"promise {check.promise}: {check.statement}")
            lines += self._save_failure(check, verdict, result)
            result["replay"] = self.stage.plan.replay_command(check.target, check.id)
            lines.append(f"replay: {result['replay']}")
        return result | {"message": "\n".join(lines)}

    def _save_failure(self, check: Check, verdict: Verdict, result: dict[str, Any]) -> list[str]:
        target, exchanges, servers = (
            self.stage.targets[check.target],
            list(journal.exchanges),
            self.stage.context.pool.in_use,
        )
        steps = artifacts.reproduction(exchanges, servers, str(target.pin), check.statement)
        result["reproduction"] = artifacts.abridged(steps)
        if verdict.known and not self.values.artifacts:  # a green run leaves no files
            return []
        root = user_path(self.values.artifacts) if self.values.artifacts else Path(".pinproof")
        folder = root / artifacts.folder_name(str(target.pin)) / artifacts.folder_name(check.id)
        try:
            artifacts.save(folder, exchanges, servers, steps, verdict.summary)
        except (PinproofError, OSError) as error:
            return [f"the exchanges and the server log could not be saved: {error}"]
        result["artifacts"] = str(folder)
        return [f"saved: {folder} (exchanges.jsonl, server.log, reproduce.sh)"]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput") and self.saw_checks:
            self.config.workeroutput["pinproof"] = self.facts()
        if "stage" in vars(self):
            self.stage.context.close()
