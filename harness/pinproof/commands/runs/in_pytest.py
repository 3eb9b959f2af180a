"""Runs pytest on the packaged suites, with our table in place of its output."""

import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from pinproof.config.spec import Spec
from pinproof.errors import BAD_INPUT, UNVERIFIED
from pinproof.system import resources

_SLOW_TO_LOAD = ("architectures", "chat", "explore")  # none of their checks counts under another folder


class _Handover:
    """Gives pytest the spec. Keeps the run's config, and whether pytest itself broke."""

    config: pytest.Config | None = None
    broken = False

    def __init__(self, spec: Spec) -> None:
        self.pinproof_spec = spec

    def pytest_configure(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_internalerror(self) -> None:
        self.broken = True


def _shipped_files(spec: Spec) -> list[Path]:
    """A run of a few checks by id need not load the others."""
    named = dict.fromkeys(resources.SUITES / each.partition("::")[0] for each in spec.check_ids or ())
    return list(named) if named and all(path.is_file() for path in named) else [resources.SUITES]


def _unasked_folders(spec: Spec) -> list[Path]:
    """Loading these takes longer than loading the rest. A user's list is held to the id of every check."""
    narrowed = spec.only and not spec.known
    return [resources.SUITES / name for name in _SLOW_TO_LOAD if narrowed and name not in spec.only]


def check(spec: Spec, list_only: bool = False) -> int:
    plugins = ["pinproof.plugin", "syrupy", "no:cacheprovider", *(["xdist.plugin"] if spec.workers else [])]
    plugins += ["pytest_benchmark.plugin"] if "bench" in spec.only else []
    arguments = [str(path) for path in (*_shipped_files(spec), *spec.checks)]
    arguments += [f"--ignore={folder}" for folder in _unasked_folders(spec)]
    # Of the user's own pytest set-up, only the conftest.py files of their checks apply.
    arguments += ["-c", os.devnull, f"--rootdir={resources.ROOT}", "--import-mode=importlib"]
    arguments += [f"--confcutdir={spec.folder}"] if spec.checks else ["--noconftest"]
    arguments += ["-o", f"norecursedirs={' '.join(resources.NOT_CHECKS)}"]
    arguments += ["--capture=sys", "-qq", "-W", "ignore::pytest.PytestUnknownMarkWarning"]
    arguments += [word for name in plugins for word in ("-p", name)]
    arguments += ["-k", spec.keyword] if spec.keyword else []
    # Each worker gets a stretch of neighbouring checks, which share their servers.
    arguments += ["-n", spec.workers, "--dist", "worksteal"] if spec.workers else []
    arguments += ["--collect-only"] if list_only else []
    isolated = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
    # Their checks may import modules that lie beside them, or in the project.
    beside = [str(each) for path in spec.checks for each in (path if path.is_dir() else path.parent, spec.folder)]
    handover, chatter = _Handover(spec), io.StringIO()
    with (
        mock.patch.dict(os.environ, isolated),
        mock.patch.object(sys, "path", sys.path + beside),
        redirect_stdout(chatter),
    ):
        status = int(pytest.main(arguments, plugins=[handover]))

    from pinproof.plugin import REPORTER  # only now: pytest wants to be the first to import a plugin

    reporter = handover.config.stash.get(REPORTER, None) if handover.config else None
    if handover.broken:
        print(chatter.getvalue(), file=sys.stderr)
    if reporter and reporter.text:
        print(reporter.text, file=sys.stderr if reporter.text.startswith("pinproof: ") else sys.stdout)
    elif status in (pytest.ExitCode.OK, pytest.ExitCode.INTERRUPTED):  # it ended before any verdict
        return UNVERIFIED
    return {pytest.ExitCode.USAGE_ERROR.value: BAD_INPUT, pytest.ExitCode.NO_TESTS_COLLECTED.value: UNVERIFIED}.get(
        status, status
    )
