"""The pytest plugin. It is loaded only on request: put `pytest_plugins = ["pinproof.plugin"]` in conftest.py."""

import argparse

import pytest

from pinproof.session import options
from pinproof.session.reporter import Reporter
from pinproof.session.runner import RUNNER, Runner
from pinproof.session.selection import MARKERS

pytest_plugins = ["pinproof.session.fixtures"]

REPORTER = pytest.StashKey[Reporter]()
_OPTIONS = options.TARGET_OPTIONS | options.COMMON_OPTIONS | options.CHECK_OPTIONS | options.REPORT_OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pinproof")
    group.addoption("--pinproof-standalone", action="store_true", help=argparse.SUPPRESS)
    for flag, spec in _OPTIONS.items():
        settings = {**spec, "dest": f"pinproof_{options.destination(flag)}"}
        group.addoption(f"--pinproof-{flag[2:]}", **{**settings, "help": argparse.SUPPRESS})
        if not _is_taken(parser, flag):
            group.addoption(flag, **settings)


def _is_taken(parser: pytest.Parser, flag: str) -> bool:
    """Another plugin may have --html or --json; `--pinproof-html` always works."""
    return any(flag in option.names() for group in [parser._anonymous, *parser._groups] for option in group.options)


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    names = map(options.destination, _OPTIONS)
    values = argparse.Namespace(**{name: config.getoption(f"pinproof_{name}") for name in names})
    config.stash[RUNNER] = runner = Runner(config, values)
    config.pluginmanager.register(runner)
    if not hasattr(config, "workerinput"):
        config.stash[REPORTER] = reporter = Reporter(runner, config.getoption("pinproof_standalone"))
        config.pluginmanager.register(reporter)
