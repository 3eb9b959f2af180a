"""The pytest plugin. It is loaded only on request: put `pytest_plugins = ["pinproof.plugin"]` in conftest.py."""

import argparse
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

from pinproof.checks.stash import SPEC
from pinproof.config import options
from pinproof.config.resolve import resolve
from pinproof.config.spec import Spec
from pinproof.errors import PinproofError
from pinproof.plugin.cases import MARKERS
from pinproof.plugin.reporter import Reporter
from pinproof.plugin.runner import RUNNER, Runner
from pinproof.system.outputs import require_writable
from pinproof.system.tuning import tune_process

pytest_plugins = ["pinproof.plugin.fixtures"]

REPORTER = pytest.StashKey[Reporter]()
_OPTIONS = options.TARGET_OPTIONS | options.COMMON_OPTIONS | options.CHECK_OPTIONS | options.REPORT_OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pinproof")
    for flag, spec in _OPTIONS.items():
        settings = {**spec, "dest": f"pinproof_{options.destination(flag)}"}
        group.addoption(f"--pinproof-{flag[2:]}", **{**settings, "help": argparse.SUPPRESS})
        if not _is_taken(parser, flag):
            group.addoption(flag, **settings)


def _is_taken(parser: pytest.Parser, flag: str) -> bool:
    """Another plugin may have --html or --json; `--pinproof-html` always works."""
    return any(flag in option.names() for group in [parser._anonymous, *parser._groups] for option in group.options)


def _source_of_spec(config: pytest.Config) -> tuple[Callable[[], Spec], bool]:
    """And whether `pinproof` itself started this run, in which case it has handed the spec over as a plugin."""
    if sent := getattr(config, "workerinput", {}).get("pinproof"):
        spec, standalone = pickle.loads(sent)
        if standalone:
            tune_process()
        return lambda: spec, standalone
    for plugin in config.invocation_params.plugins or ():
        if isinstance(given := getattr(plugin, "pinproof_spec", None), Spec):
            return partial(lambda spec: spec, given), True
    values = {name: config.getoption(f"pinproof_{name}") for name in map(options.destination, _OPTIONS)}
    if not hasattr(config, "workerinput"):
        try:
            require_writable(values)
        except PinproofError as error:
            raise pytest.UsageError(str(error)) from None
    return lambda: resolve(
        options.Options.among(values | {"k": [config.option.keyword] if config.option.keyword else None})
    ), False


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.stash[RUNNER] = runner = Runner(config, *_source_of_spec(config))
    config.stash[SPEC] = lambda: runner.spec
    config.pluginmanager.register(runner)
    if not hasattr(config, "workerinput"):
        config.stash[REPORTER] = reporter = Reporter(runner)
        config.pluginmanager.register(reporter)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    runner = node.config.stash[RUNNER]
    with suppress(PinproofError):  # a worker that meets a check will say so
        node.workerinput["pinproof"] = pickle.dumps((runner.spec, runner.standalone))
