"""`pinproof check`: pytest on the packaged suites, with our table in place of its output."""

import argparse
import io
import os
import sys
from contextlib import redirect_stdout
from unittest import mock

import pytest

from pinproof import resources
from pinproof.errors import BAD_INPUT, UNVERIFIED
from pinproof.session import options


class _Catcher:
    """Keeps the run's config, and pytest's complaints in case it never gets to run a check."""

    config: pytest.Config | None = None
    broken = False

    def pytest_configure(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.broken |= report.failed

    def pytest_internalerror(self) -> None:
        self.broken = True


def run(values: argparse.Namespace) -> int:
    tables = (options.TARGET_OPTIONS, options.COMMON_OPTIONS, options.CHECK_OPTIONS, options.REPORT_OPTIONS)
    plugins = ["pinproof.plugin", "syrupy", "no:cacheprovider", *(["xdist.plugin"] if values.n else [])]
    plugins += ["pytest_benchmark.plugin"] if "bench" in options.parse_promises(values.only) else []
    # By their long names, as pytest has a --quiet of its own.
    ours = [f"--pinproof-{flag[2:]}" for flag in ("--standalone", *options.as_flags(values, *tables))]
    arguments = [str(resources.SUITES), *ours]
    # Nothing of the user's own pytest set-up may apply.
    arguments += ["-c", os.devnull, f"--rootdir={resources.ROOT}", "--noconftest", "--import-mode=importlib"]
    arguments += ["--capture=sys", "-qq", "-W", "ignore::pytest.PytestUnknownMarkWarning"]
    arguments += [word for name in plugins for word in ("-p", name)]
    arguments += [*(["-k", values.k] if values.k else []), *(["-n", values.n] if values.n else [])]
    arguments += ["--collect-only"] if values.list else []
    isolated = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
    catcher, chatter = _Catcher(), io.StringIO()
    with mock.patch.dict(os.environ, isolated), redirect_stdout(chatter):
        status = int(pytest.main(arguments, plugins=[catcher]))

    from pinproof.plugin import REPORTER  # only now: pytest wants to be the first to import a plugin

    reporter = catcher.config.stash.get(REPORTER, None) if catcher.config else None
    if catcher.broken:
        print(chatter.getvalue(), file=sys.stderr)
    if reporter and reporter.text:
        print(reporter.text, file=sys.stderr if reporter.text.startswith("pinproof: ") else sys.stdout)
    return {pytest.ExitCode.USAGE_ERROR.value: BAD_INPUT, pytest.ExitCode.NO_TESTS_COLLECTED.value: UNVERIFIED}.get(
        status, status
    )
