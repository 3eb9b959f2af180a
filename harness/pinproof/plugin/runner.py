"""Runs in each pytest process that executes checks: selects them, and gives each its result."""

import uuid
from collections.abc import Callable, Generator
from functools import cached_property
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis.configuration import set_hypothesis_home_dir

from pinproof.checks.traces.choice import withhold_what_it_holds
from pinproof.config.repository.project import absence_of
from pinproof.config.spec import DEFAULT_ARTIFACTS, YOUR_CHECKS, YOUR_LINE, YOUR_TRACES, Spec
from pinproof.errors import BadInput, CannotVerify, PinproofError, Unsupported
from pinproof.mutants import mutant_named
from pinproof.plugin import artifacts, cases, needs, quiet_failures, selection
from pinproof.plugin.cases import NO_TARGET, Check
from pinproof.plugin.facts import Facts, facts_of, target_facts
from pinproof.plugin.outcome import ending_of
from pinproof.plugin.passed_over import passed_over, places_of
from pinproof.plugin.replay_line import replay_command
from pinproof.results.defects.expectations import Expectation, Expectations, ruled
from pinproof.results.records import CheckResult
from pinproof.servers.clients import trial
from pinproof.servers.targets.resources import Resources
from pinproof.system import outlet
from pinproof.system.cache import cache_root
from pinproof.system.files import user_path
from pinproof.system.resources import GENERATING
from pinproof.system.tuning import settle_memory

CHECK = pytest.StashKey[Check]()
RUNNER = pytest.StashKey["Runner"]()
THOROUGH_SCALE = 8


class Runner:
    def __init__(self, config: pytest.Config, resolve: Callable[[], Spec], standalone: bool) -> None:
        """Under plain pytest the spec is resolved only once a check is met: other tests need no pins.toml."""
        self.config, self._resolve, self.standalone = config, resolve, standalone
        self.refusal: PinproofError | None = None  # why the run cannot start or go on
        self.saw_checks = False
        self._selection = Facts()
        self._sent: set[object] = set()
        self._seconds = 0.0

    @cached_property
    def spec(self) -> Spec:
        (spec := self._resolve()).guard_outputs()
        return spec

    @cached_property
    def resources(self) -> Resources:
        resources = Resources(self.spec, mutant_named(self.spec.mutant) if self.spec.mutant else None)
        set_hypothesis_home_dir(cache_root() / "hypothesis")
        return resources

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        is_check = cases.TARGET_FIXTURE in metafunc.fixturenames
        if not is_check and self.standalone and cases.is_users(metafunc.definition.path, self.spec):
            metafunc.fixturenames.append(cases.TARGET_FIXTURE)  # a plain test counts too, or a diff would miss it
        elif not is_check:
            return
        self.saw_checks = True
        try:
            if not self.refusal:
                cases.parametrize(metafunc, self.resources)
        except PinproofError as refusal:
            self.refusal = refusal

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self.standalone:
            cause = report.longreprtext.rpartition("Traceback:")[2].strip().splitlines()[-4:]
            self.refusal = self.refusal or BadInput("\n".join([f"cannot load the checks of {report.nodeid}:", *cause]))
        elif report.skipped and self.standalone:
            self._miss(f"the checks of {report.nodeid} were skipped as a whole")

    def _miss(self, reason: str) -> None:
        self._selection = self._selection.but(missing=[*self._selection.missing, reason])

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        active = self.saw_checks and not self.refusal
        checks = {item: check for item in items if active and (check := cases.describe(item, self.spec))}
        applicable: selection.Checks = {}
        for item, check in checks.items():
            item.stash[CHECK] = check
        try:
            if active:
                applicable = {item: each for item, each in checks.items() if selection.applies(item, each, self.spec)}
                selection.require_listed_ids(applicable, self.spec)
                self._require_users_checks(items)
        except PinproofError as refusal:
            self.refusal = refusal
        selection.spell_ids_for_pytest(checks, self.config)
        wanted = {item for item, check in applicable.items() if selection.is_wanted(check, self.spec)}
        left_out = selection.folders_left_out([checks[item] for item in wanted], self.resources) if wanted else {}
        wanted = {item for item in wanted if checks[item].promise not in left_out}
        self._selection = self._selection.but(
            inputs=list(dict.fromkeys(part for check in applicable.values() for part in check.parts)),
        )
        self._leave_out(*(f"the folder {folder}: it {cause}" for folder, cause in sorted(left_out.items())))
        self._keep(items, [] if self.refusal else [item for item in items if item not in checks or item in wanted])
        yield  # pytest applies -k and -m here
        if checks and not self.refusal:
            offered = {item: each for item, each in checks.items() if item in wanted or each.target == NO_TARGET}
            self._complete_selection(items, checks, applicable, offered)

    def _complete_selection(
        self,
        items: list[pytest.Item],
        checks: selection.Checks,
        applicable: selection.Checks,
        offered: selection.Checks,
    ) -> None:
        chosen = [checks[item] for item in items if item in checks]
        try:
            if self.standalone and self.spec.is_typed and self.spec.check_ids is None:
                self._leave_out(*selection.require_every_word(offered, chosen, self.spec, self.config.option.keyword))
        except BadInput as refusal:
            self.refusal = refusal
            self._keep(items, [])
            return
        self._name_users_checks_left_out(applicable, items)
        items[:0] = [item for item in selection.companions(applicable, chosen, self.spec) if item not in items]
        self._order_and_shard(items, checks)

    def _name_users_checks_left_out(self, applicable: selection.Checks, items: list[pytest.Item]) -> None:
        yours, chosen = [item for item, each in applicable.items() if YOUR_CHECKS in each.parts], set(items)
        if 0 < len(absent := [applicable[item].id for item in yours if item not in chosen]) < len(yours):
            self._leave_out(f"{len(absent)} of your checks, which were not selected, such as {absent[0]}")

    def _leave_out(self, *told: str) -> None:
        self._selection = self._selection.but(left_out=[*self._selection.left_out, *told])

    def _require_users_checks(self, items: list[pytest.Item]) -> None:
        for path in self.spec.checks if self.standalone else ():
            mine = [item for item in items if item.path.resolve().is_relative_to(path.resolve())]
            if not mine:
                raise BadInput(f"{path} holds no check: pytest looks for test_ functions in test_*.py files")
            if plain := next((item for item in mine if CHECK not in item.stash), None):
                raise BadInput(f"{plain.nodeid} cannot be run as a check; write it as a pytest function")
        names = {
            place
            for item in items
            if CHECK in item.stash and YOUR_CHECKS in item.stash[CHECK].parts
            for place in places_of(item)
        }
        ignored, missed = passed_over(self.spec.checks if self.standalone else (), names)
        self._leave_out(*(f"{name}, which pytest was told to ignore" for name in ignored))
        for name in missed:
            self._miss(f"pytest did not collect {name}; its class must be named Test*, and have no __init__")

    def _order_and_shard(self, items: list[pytest.Item], checks: selection.Checks) -> None:
        # llama.cpp first, so that its results appear while ik is still building.
        order, spec = list(self.resources.targets), self.spec
        items.sort(key=lambda item: item in checks and checks[item].id not in spec.first)
        items.sort(key=lambda item: order.index(checks[item].target) if item in checks else -1)
        spared = selection.spared([checks[item] for item in items if item in checks]) if spec.spares else {}
        self._keep(items, [item for item in items if item not in checks or checks[item].id not in spared])
        selected = mine = [checks[item].id for item in items if item in checks]
        if spec.shard:
            index, count = spec.shard
            mine = sorted(selected)[index - 1 :: count]
            self._keep(items, [item for item in items if item not in checks or checks[item].id in mine])
        warnings = selection.idle_entries(checks, spec) if self.standalone and spec.check_ids is None else []
        self._selection = self._selection.but(
            selected=selected, mine=mine, spared=list(spared), warnings=[*self._selection.warnings, *warnings]
        )
        uses_line = any(YOUR_LINE in checks[item].parts for item in items if item in checks)
        if uses_line and spec.line and not (spec.model or spec.line.model_is_here):
            self._miss(
                f"your launch line ran on a probe, as there is no {spec.line.model}; name the model with --model"
            )
        absent = dict.fromkeys(name for line in spec.deployed for name in line.absent if uses_line)
        for reason in (*spec.gaps, *map(absence_of, absent)):
            self._miss(reason)

    def _keep(self, items: list[pytest.Item], kept: list[pytest.Item]) -> None:
        self.config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.standalone:
            self.config.option.tbstyle = "no"  # nobody reads tracebacks from here on, and they are slow to make
            if self.spec.checks:
                quiet_failures.load_imported_plugins(self.config)
            settle_memory()
        if not self.config.option.collectonly:
            checks = [item.stash[CHECK] for item in session.items if CHECK in item.stash]
            for name in dict.fromkeys(check.target for check in checks if self._may_apply(check)):
                self.resources.targets[name].prepare()

    def _require_needs(self, check: Check) -> None:
        own = self.resources.host.own_model if check.on_own_model else None
        target, line = self.resources.targets[check.target], self.spec.line_named(check.line)
        needs.require(check.needs, needs.Situation(self.spec, target, own, check.trace, line))

    def _may_apply(self, check: Check) -> bool:
        try:
            if not self.resources.targets[check.target].attached:
                self._require_needs(check)
        except PinproofError:
            return False
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if CHECK not in item.stash or (times := self.spec.repeats.get(item.stash[CHECK].id, 1)) == 1:
            return None
        for _ in range(times):
            self.resources.host.pool.start_afresh()
            runtestprotocol(item, nextitem=nextitem)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not (check := item.stash.get(CHECK, None)):
            return
        spec, target = self.spec, self.resources.targets[check.target]
        salt = uuid.uuid4().hex if target.attached else ""
        scale = THOROUGH_SCALE if spec.thorough else 1
        running = trial.begin(trial.Trial(check.id, spec.seed, scale, 0, salt, check.on_own_model))
        self._seconds = 0.0
        self.resources.host.unstarted.clear()
        for other in self.resources.targets.values():
            if isinstance(error := other.install_error, BadInput):
                self.refusal = error
                item.session.shouldstop = str(error)
        self._require_needs(check)
        target.build  # noqa: B018 - waits for it
        # Asked anew each time, since a build may tell its number only once a server of it has started.
        running.is_known = lambda failure: any(
            each.covers(check.result("failed").but(failure=failure)) for each in self._expected(check)
        )
        if spec.shrink and not spec.mutant and (check.promise in GENERATING or not self._expected(check)):
            running.shrink_seconds = 20 if spec.thorough else 3

    @cached_property
    def _expectations(self) -> Expectations:
        return Expectations(self.spec.known)

    def _expected(self, check: Check) -> list[Expectation]:
        target = target_facts(self.resources.targets[check.target])
        return self._expectations.of(check.result("passed"), target, self.spec.device.name) if target.build else []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if not (check := item.stash.get(CHECK, None)):
            return (yield)
        with quiet_failures.raised_at_the_end(item, YOUR_CHECKS in check.parts):
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        raised = call.excinfo.value if call.excinfo else None  # a plugin may put its own there
        report = yield
        if not (check := item.stash.get(CHECK, None)):
            return report
        if quiet_failures.holds_subtest(item, call):
            report.outcome, report.longrepr = "passed", None
            return report
        if call.when == "teardown":
            if call.excinfo:
                self._miss(f"a fixture of {check.id} failed as it ended: {call.excinfo.exconly()[:200]}")
            return report
        self._seconds += call.duration
        if call.when == "setup" and not call.excinfo:
            return report
        error = self._final_error(raised or quiet_failures.failure_by_a_plugin(report))
        if isinstance(error, BadInput):
            self.refusal = error
            item.session.shouldstop = str(error)
        result = self._result(check, error)
        self.resources.host.pool.end_check(suspect=result.outcome == "failed" and not self.spec.mutant)
        is_excused = result.outcome in ("known", "unsupported")
        report.outcome = "passed" if result.outcome == "passed" else "skipped" if is_excused else "failed"
        report.__dict__.pop("wasxfail", None)
        if report.outcome == "skipped":
            report.longrepr = (str(item.path), item.location[1] or 0, result.message)
        elif report.outcome == "failed" and (isinstance(error, PinproofError | AssertionError) or not error):
            report.longrepr = result.message
        elif report.outcome == "failed":
            report.longrepr = outlet.cleared_of_environment(report.longreprtext)
        if result.known:
            report.wasxfail = result.known.reason
        report.__dict__["pinproof"] = self._news().but(result=result).to_json()
        return report

    def _final_error(self, error: BaseException | None) -> BaseException | None:
        """A check that ended well still fails if a server has died, or has refused a request and serves none."""
        if crash := self.resources.host.pool.crash():
            return crash
        if isinstance(error, pytest.skip.Exception) and str(error).startswith("could not import"):
            return CannotVerify(str(error))  # this machine lacks something, not the build
        try:
            if error is None or isinstance(error, Unsupported | pytest.skip.Exception):
                trial.current().run_controls()
        except PinproofError as failure:
            return failure
        if operations := sorted({name for each in self.resources.host.pool.in_use for name in each.fell_back}):
            trial.current().evidence["fell_back"] = operations
            return error or Unsupported(f"it passes, but {', '.join(operations)} ran on the CPU, not on the device")
        return error

    def _news(self) -> Facts:
        """The facts without the long lists that were sent before: a thousand checks would each repeat them."""
        facts, sent = self.facts(), self._sent
        targets = [
            each.but(launches=[line for line in each.launches if (each.name, line) not in sent])
            for each in facts.targets
        ]
        news = facts.but(targets=targets, models=[each for each in facts.models if each.sha256 + each.name not in sent])
        news = news.but(selected=[], mine=[], spared=[], inputs=[]) if sent else news
        sent |= {"selection", *(each.sha256 + each.name for each in news.models)}
        sent |= {(each.name, line) for each in targets for line in each.launches}
        return news

    def facts(self) -> Facts:
        found = facts_of(self.resources) if "resources" in vars(self) else Facts()
        refusal = {"refusal": (str(self.refusal), self.refusal.exit_status)} if self.refusal else {}
        return found.but(**{name: value for name, value in self._selection if value}, **refusal)

    def _result(self, check: Check, error: BaseException | None) -> CheckResult:
        if error and check.trace and YOUR_TRACES in check.parts:
            withhold_what_it_holds(check.trace)
        running, ending = trial.current(), ending_of(error)
        result = check.result(ending.outcome).but(
            seconds=round(self._seconds, 3),
            engine_seconds=round(running.engine_seconds, 3),
            requests=running.requests,
            summary=ending.summary,
            evidence=outlet.cleared_json({**running.evidence, **getattr(error, "evidence", {})}),
        )
        result = ruled(result.but(failure=ending.failure) if ending.failure else result, self._expected(check))
        lines = [*([f"known: {result.known.reason}"] if result.known else []), result.summary]
        if result.raw == "failed" or (result.outcome == "error" and running.exchanges):
            result, saved = self._with_reproduction(result.but(replay=replay_command(self.spec, check, result)))
            lines = [f"promise {check.promise}: {check.statement}", *lines, *saved, f"replay: {result.replay}"]
        return result.but(message=outlet.cleared("\n".join(lines)))

    def _with_reproduction(self, result: CheckResult) -> tuple[CheckResult, list[str]]:
        target, named = self.resources.targets[result.target], self.spec.artifacts
        scene = artifacts.Scene.of(target, trial.current())
        steps = scene.reproduction(result)
        result = result.but(reproduction=artifacts.abridged(steps))
        if (result.known and not named) or not self.spec.saves_failures:  # a green run leaves no files
            return result, []
        root = user_path(named) if named else Path(DEFAULT_ARTIFACTS)
        folder = root / artifacts.folder_name(str(target.pin)) / artifacts.folder_name(result.id)
        try:
            scene.save(folder, steps, result)
        except (PinproofError, OSError) as error:
            return result, [f"the exchanges and the server log could not be saved: {error}"]
        return result.but(artifacts=str(folder)), [f"saved: {folder} (exchanges.jsonl, server.log, reproduce.sh)"]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput") and (self.saw_checks or self.refusal):
            self.config.workeroutput["pinproof"] = self.facts().to_json()
        if "resources" in vars(self):
            self.resources.close()
