"""The `pinproof` command: its arguments. The work is in `commands`."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import metadata
from typing import Any

from pinproof.commands.guard import guarded, showing_progress
from pinproof.config.options import CHECK_OPTIONS, COMMON_OPTIONS, REPORT_OPTIONS, TARGET_OPTIONS, Once, Table
from pinproof.config.targets import KINDS
from pinproof.config.written import keys_among
from pinproof.errors import BAD_INPUT, BadInput
from pinproof.system import outlet
from pinproof.system.files import user_path
from pinproof.system.outputs import FORMATS, EarlierReports, require_apart, require_writable


def _some(table: Table, *flags: str) -> Table:
    return {flag: table[flag] for flag in flags}


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


_SELECT: Table = {
    "-k": {"metavar": "EXPR", "action": "append", "help": "select checks as pytest does, or by a whole id"}
}
_WORKERS: Table = {
    "-n": {"metavar": "WORKERS", "help": "spread the checks over this many workers (default: on probes, one a core)"}
}
_RUN = COMMON_OPTIONS | _SELECT | _WORKERS
_CRASHES = _some(CHECK_OPTIONS, "--allow-crashes")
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
            "--base": {"metavar": "GIT_REF", "help": "judge what this branch has changed since that commit"},
            "--list": _switch("say what would be compared, and stop"),
        }
        | _GATE
        | _CRASHES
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
        "move your pin to the newest llama.cpp that is safe for you",
        {
            "--to": {"metavar": "PIN", "help": "try this build alone"},
            "--releases": _switch("try upstream's releases too, not only conda-forge's builds"),
            "--tries": {"type": int, "metavar": "N", "help": "how many builds to try at most (default: 6)"},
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
        | {"-k": _SELECT["-k"] | {"help": "only mutants whose name has this text; join several with `or`"}}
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
        | _CRASHES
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
    "observe": (
        "observe.run",
        "for maintainers: record which builds have which of the catalogue's defects",
        {
            "reports": {"nargs": "+", "metavar": "REPORT"},
            "--into": {"metavar": "FILE", "help": "in place of fixtures/observations.toml"},
        },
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
_NAME_A_FILE = ("old", "new", "file", "schema", "pins", "known_failures", "checks_from")
_TAKE_A_PROGRAM = ("check", "diff", "bisect", "bump")
_LONG = ("check", "diff", "bisect", "bump", "selftest")


def parser() -> argparse.ArgumentParser:
    epilog = "Exit status: 0 holds, 1 failed or regressed, 2 bad usage or input, 3 could not verify."
    main = argparse.ArgumentParser("pinproof", description="Is it safe to move to this llama.cpp build?", epilog=epilog)
    main.add_argument("--version", action="version", version=f"pinproof {metadata.version('pinproof')}")
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, text, arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=text, description=text, epilog=epilog, allow_abbrev=False)
        for flag, spec in arguments.items():
            once: dict[str, Any] = {"action": Once} if flag.startswith("-") else {}
            command.add_argument(flag, **once | spec)
    return main


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    program = words[words.index("--") + 1 :] if "--" in words and words[0] in _TAKE_A_PROGRAM else None
    words = words[: words.index("--")] if program is not None else words
    while "--server-args" in words[:-1]:  # its value starts with a dash, which argparse takes for an option
        at = words.index("--server-args")
        words[at : at + 2] = [f"--server-args={words[at + 1]}"]
    outlet.take_the_terminal()
    outlet.withhold_credentials(*words)
    outlet.withhold(keys_among(words))
    values = vars(arguments := parser().parse_args(words))
    if program == []:
        parser().error("no command follows --")
    arguments.program = program
    module, _, function = _COMMANDS[arguments.command][0].partition(".")

    earlier = EarlierReports({})

    def command() -> int:
        nonlocal earlier
        named = [*map(values.get, _NAME_A_FILE), *values.get("reports", ()), "pins.toml", "known-failures.toml"]
        if values.get("list") and any(map(values.get, FORMATS)):
            raise BadInput("--list only prints, and writes no report")
        require_writable(values)
        require_apart(values, [user_path(each) for each in named if each])
        earlier = EarlierReports(values)
        with showing_progress() if arguments.command in _LONG else nullcontext():
            return int(getattr(importlib.import_module(f"pinproof.commands.{module}"), function)(arguments))

    status = guarded(command)
    earlier.put_back() if status == BAD_INPUT else earlier.discard()
    return status
