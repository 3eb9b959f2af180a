"""The `pinproof` command: its arguments. The work is in `commands`."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import metadata
from typing import Any

from pinproof.commands.guard import guarded, showing_progress
from pinproof.kinds import KINDS
from pinproof.outputs import clear_the_way
from pinproof.spec.options import CHECK_OPTIONS, COMMON_OPTIONS, REPORT_OPTIONS, TARGET_OPTIONS, Table


def _some(table: Table, *flags: str) -> Table:
    return {flag: table[flag] for flag in flags}


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


_SELECT: Table = {"-k": {"metavar": "EXPR", "help": "select checks as pytest does; a whole check id works too"}}
_WORKERS: Table = {
    "-n": {"metavar": "WORKERS", "help": "spread the checks over this many workers (default: on probes, one a core)"}
}
_RUN = COMMON_OPTIONS | _SELECT | _WORKERS
_JSON = _some(REPORT_OPTIONS, "--json")
_ENGINE = _some(COMMON_OPTIONS, "--runtime", "--device", "--pins", "--model")
_LINE = _some(COMMON_OPTIONS, "--server-args")
_GATE: Table = {
    "--accept": {"metavar": "REASON", "help": "write the regressions into your known-failures.toml, for review"},
    "--rerun": _switch("run OLD even if its results were kept"),
    "--no-speed": _switch("leave out the speed gate"),
}
_LLAMA = _some(TARGET_OPTIONS, "--llama")
_WHICH: Table = {
    "--target": {"choices": list(KINDS), "help": "what the pins are of (default: ik for crate:, else llama)"}
}
_RECORD: Table = {
    "--traces": {"metavar": "DIR", "help": "where traces are kept (default: as in pins.toml, or ./traces)"},
    "--name": {"help": "of the trace file (default: the time)"},
    "--port": {"type": int, "default": 8090, "help": "where to listen, on 127.0.0.1; 0 picks one"},
    "--upstream": {"metavar": "URL", "help": "a running server, in place of starting the pinned one"},
    "--context": {"type": int, "default": 4096, "metavar": "TOKENS", "help": "where there is no launch line"},
    "--import": {"dest": "import_from", "metavar": "FILE", "help": "read exchanges from JSON Lines instead"},
    "--update": _switch("answer the stored requests again, show the differences and store the new replies"),
    "--force": _switch("with --update: store a reply even if it has lost its tool call, answer or structure"),
}
_SERVE: Table = {
    "subject": {"choices": list(KINDS)},
    "--serial": _switch("jev: roll back after each job, in place of one batch of them"),
    "--port": {"type": int, "help": "on 127.0.0.1; 0 picks one"},
}
_BUNDLE: Table = {
    "file": {"metavar": "FILE"},
    "--source-only": _switch("pack no binaries: the host compiles them, for its own GPU"),
    "--python": {"metavar": "VERSION", "help": "the host's Python (default: 3.12)"},
    "--install": _switch("verify FILE, and unpack it into the cache"),
    "--run": _switch("install FILE, then build and check its pins; an interrupted run resumes"),
    "--reports": {
        "dest": "reports_folder",
        "metavar": "DIR",
        "help": "with --run: where reports go (default: reports)",
    },
    "--restart": _switch("with --run: forget the results of an interrupted run"),
}

# name: (module and function in pinproof.commands, help, arguments)
_COMMANDS: dict[str, tuple[str, str, Table]] = {
    "check": (
        "check.run",
        "verify the promises on pins.toml, or on the targets named",
        TARGET_OPTIONS | _RUN | CHECK_OPTIONS | REPORT_OPTIONS | {"--list": _switch("print the check ids and stop")},
    ),
    "diff": (
        "diff.run",
        "say what a bump changes",
        {
            "old": {"nargs": "?", "help": "a pin, or a saved JSON report"},
            "new": {"nargs": "?", "help": "likewise"},
            "--base": {"metavar": "GIT_REF", "help": "compare the pins that pins.toml has changed since this commit"},
        }
        | _GATE
        | _WHICH
        | _RUN
        | REPORT_OPTIONS,
    ),
    "bisect": (
        "bisect.run",
        "find the first bad build for the selected checks",
        {
            "good": {"help": "a build number, release:BUILD, crate:VERSION or src:PATH@REV"},
            "bad": {"help": "a later one of the same kind"},
            "--releases": _switch("visit upstream's releases too, not only conda-forge's builds"),
            "--restart": _switch("forget the results of an interrupted bisection"),
        }
        | _WHICH
        | _RUN
        | _JSON,
    ),
    "bump": (
        "bump.run",
        "move pins.toml to the newest llama.cpp that is safe for you",
        {
            "--to": {"metavar": "PIN", "help": "try this build alone"},
            "--releases": _switch("try upstream's releases too, not only conda-forge's builds"),
            "--dry-run": _switch("edit nothing"),
        }
        | _GATE
        | _RUN
        | REPORT_OPTIONS,
    ),
    "bundle": (
        "bundle.run",
        "pack all that a run needs, for a host with no network",
        _BUNDLE | _some(TARGET_OPTIONS, "--llama", "--ik") | _RUN | _some(CHECK_OPTIONS, "--known-as"),
    ),
    "selftest": (
        "selftest.run",
        "plant faults, each of which must be caught",
        _some(TARGET_OPTIONS, "--llama", "--ik")
        | _some(COMMON_OPTIONS, "--only", "--runtime", "--device", "--pins", "--seed", "--profile")
        | {"-k": {"metavar": "EXPR", "help": "only mutants whose name has this text; join several with `or`"}}
        | {"--full": _switch("run each mutant against every check of its promise")}
        | _JSON,
    ),
    "grammar": (
        "grammar.run",
        "lint a GBNF file, or try it, a JSON Schema or a tool definition on a build",
        {
            "file": {},
            "--schema": {"metavar": "FILE", "help": "find the smallest derivable string that breaks this JSON Schema"},
            "--trigger": {"metavar": "REGEX", "help": "with --llama: does this lazy trigger fire?"},
            "--strict": _switch("exit 1 on a warning too"),
        }
        | _LLAMA
        | _ENGINE
        | _some(COMMON_OPTIONS, "--seed")
        | _some(CHECK_OPTIONS, "--allow-crashes")
        | _JSON,
    ),
    "record": (
        "record.run",
        "turn real traffic into golden traces",
        _RECORD | _LLAMA | _ENGINE | _LINE,
    ),
    "serve": (
        "serve.run",
        "run llama-server, the jev proxy or the ik driver by itself",
        _SERVE | _some(TARGET_OPTIONS, "--llama", "--ik") | _ENGINE | _LINE,
    ),
    "merge": (
        "merge.run",
        "join shards into one report, or several builds' reports into a matrix",
        {"reports": {"nargs": "+", "metavar": "REPORT"}} | REPORT_OPTIONS,
    ),
    "builds": (
        "upkeep.builds",
        "list the published llama.cpp builds",
        _some(COMMON_OPTIONS, "--device") | {"--releases": _switch("upstream's too")},
    ),
    "model": (
        "upkeep.model",
        "copy a probe or hf: model into this folder",
        {"name": {"help": "such as hybrid, attention-q8_0 or hf:REPO"}},
    ),
    "init": ("init.run", "write a commented pins.toml", _LINE),
    "doctor": (
        "doctor.run",
        "say what is missing and how to get it",
        _some(COMMON_OPTIONS, "--runtime", "--device", "--pins") | _JSON,
    ),
    "clean": (
        "upkeep.clean",
        "show the cache and free it",
        {
            "names": {"nargs": "*", "metavar": "TEXT", "help": "free only the entries whose name has this"},
            "--dry-run": _switch("only show it"),
        },
    ),
}
_LONG = ("check", "diff", "bisect", "bump", "selftest")


def parser() -> argparse.ArgumentParser:
    epilog = "Exit status: 0 holds, 1 failed or regressed, 2 bad usage or input, 3 could not verify."
    main = argparse.ArgumentParser("pinproof", description="Is it safe to move to this llama.cpp build?", epilog=epilog)
    main.add_argument("--version", action="version", version=f"pinproof {metadata.version('pinproof')}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, text, arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=text, description=text, epilog=epilog, allow_abbrev=False)
        for flag, spec in arguments.items():
            command.add_argument(flag, **spec)
    return main


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    while "--server-args" in words[:-1]:  # its value starts with a dash, which argparse takes for an option
        at = words.index("--server-args")
        words[at : at + 2] = [f"--server-args={words[at + 1]}"]
    values = vars(arguments := parser().parse_args(words))
    module, _, function = _COMMANDS[arguments.command][0].partition(".")

    def command() -> int:
        clear_the_way(
            values, filter(None, [*map(values.get, ("old", "new", "file", "schema")), *values.get("reports", ())])
        )
        with showing_progress() if arguments.command in _LONG else nullcontext():
            return int(getattr(importlib.import_module(f"pinproof.commands.{module}"), function)(arguments))

    return guarded(command)
