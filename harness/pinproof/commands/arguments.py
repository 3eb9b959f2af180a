"""Each command's arguments and help."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

from pinproof.config.options import CHECK_OPTIONS, COMMON_OPTIONS, REPORT_OPTIONS, TARGET_OPTIONS, Once, Table
from pinproof.config.targets import KINDS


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
_VERBOSE: Table = {"-v": _switch("show every finding and each check behind it") | {"dest": "verbose"}}
_RUN = COMMON_OPTIONS | _SELECT | _WORKERS
_CRASHES = _some(CHECK_OPTIONS, "--allow-crashes")
_JSON = _some(REPORT_OPTIONS, "--json")
_ENGINE = _some(COMMON_OPTIONS, "--runtime", "--device", "--pins", "--model")
_LINE = _some(COMMON_OPTIONS, "--server-args")
_GATE: Table = {
    "--accept": {"metavar": "REASON", "help": "accept every finding at once; `pinproof accept` takes them one by one"},
    "--rerun": _switch("run OLD even if its results were kept"),
    "--no-speed": _switch("leave out the speed gate"),
}
_LLAMA = _some(TARGET_OPTIONS, "--llama")
_WHICH: Table = {
    "--target": {"choices": list(KINDS), "help": "what the pins are of (default: ik for crate:, else llama)"}
}
_RECORD: Table = {
    "--traces": {"metavar": "DIR", "help": "where traces are kept (default: as in pins.toml, or ./traces)"},
    "--name": {"help": "the name of the trace file (default: the time)"},
    "--port": {"type": int, "default": 8090, "help": "where to listen, on 127.0.0.1; 0 picks one"},
    "--upstream": {"metavar": "URL", "help": "a running server, in place of starting the pinned one"},
    "--context": {
        "type": int,
        "default": 4096,
        "metavar": "TOKENS",
        "help": "the context size, if no launch line gives one",
    },
    "--import": {"dest": "import_from", "metavar": "FILE", "help": "read exchanges from JSON Lines instead"},
    "--update": _switch("answer the stored requests again, show the differences and store the new replies"),
    "--force": _switch("with --update: store a reply even if it has lost its tool call, answer or structure"),
}
_ACCEPT: Table = {
    "names": {"nargs": "+", "metavar": "NAME", "help": "a finding's name, as the verdict gives it"},
    "--reason": {"metavar": "TEXT", "required": True, "help": "why it does you no harm; reports show this"},
    "--from": {"dest": "report", "metavar": "FILE", "help": "the JSON report of another run, such as CI's"},
}
_SERVE: Table = {
    "subject": {"choices": list(KINDS)},
    "--serial": _switch("jev: roll back after each job, in place of one batch of them"),
    "--port": {"type": int, "help": "where to listen, on 127.0.0.1; 0 picks one"},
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


class Command(NamedTuple):
    function: str  # with its module in pinproof.commands
    text: str
    arguments: Table
    examples: tuple[str, ...]
    main: tuple[str, ...] = ()  # the options that most people need, where there are many


COMMANDS = {
    "diff": Command(
        "diff.run",
        "say what breaks between two builds, or on a branch",
        {
            "old": {"nargs": "?", "help": "the build that you have: a pin, or a saved JSON report"},
            "new": {"nargs": "?", "help": "the build that you want, in the same form"},
            "--base": {"metavar": "GIT_REF", "help": "judge what this branch has changed since that commit"},
            "--list": _switch("say what would be compared, and stop"),
        }
        | _GATE
        | _CRASHES
        | _WHICH
        | _RUN
        | _VERBOSE
        | REPORT_OPTIONS,
        (
            "diff --base origin/main",
            "diff 8646 9222 --deployment compose.yaml",
            "diff 8646 9222 -- python my_agent.py",
        ),
        ("--base", "--deployment", "--server-args", "--only", "--no-speed", "--json", "-v"),
    ),
    "accept": Command(
        "accept.run",
        "accept findings of the last run, with no new run",
        _ACCEPT | _some(COMMON_OPTIONS, "--pins", "--known-failures"),
        ('accept hybrid-cached-prompt --reason "we serve no hybrid model"',),
    ),
    "check": Command(
        "check.run",
        "verify one build: the pinned one, or the one named",
        TARGET_OPTIONS
        | _RUN
        | CHECK_OPTIONS
        | _VERBOSE
        | REPORT_OPTIONS
        | {"--list": _switch("print the check ids and stop")},
        ("check", "check --llama 9222 --only grammar,cache", "check --llama url:http://127.0.0.1:8080"),
        ("--llama", "--ik", "--deployment", "--server-args", "--model", "--only", "--json", "-v"),
    ),
    "bump": Command(
        "bump.run",
        "move your pin to the newest llama.cpp that is safe for you",
        {
            "--to": {"metavar": "PIN", "help": "try this build alone"},
            "--releases": _switch("try upstream's releases too, not only conda-forge's builds"),
            "--tries": {"type": int, "metavar": "N", "help": "how many builds to try at most (default: 6)"},
            "--dry-run": _switch("say where the pin would move, and edit nothing"),
        }
        | _GATE
        | _RUN
        | _VERBOSE
        | REPORT_OPTIONS,
        ("bump", "bump --to 9222 --dry-run"),
        ("--to", "--tries", "--dry-run", "--releases", "-v"),
    ),
    "bisect": Command(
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
        ("bisect 7327 9222 --only grammar",),
        ("--only", "-k", "--releases", "--server-args"),
    ),
    "record": Command(
        "record.run",
        "turn real traffic into golden traces",
        _RECORD | _LLAMA | _ENGINE | _LINE,
        ("record --upstream http://127.0.0.1:8080", "record --import requests.jsonl"),
        ("--upstream", "--import", "--traces", "--port", "--update"),
    ),
    "grammar": Command(
        "grammar.run",
        "lint a GBNF file, or try it, a JSON Schema or a tool definition on a build",
        {
            "file": {"help": "a GBNF grammar, a JSON Schema or tool definitions"},
            "--schema": {"metavar": "FILE", "help": "find the smallest derivable string that breaks this JSON Schema"},
            "--trigger": {"metavar": "REGEX", "help": "with --llama: does this lazy trigger fire?"},
            "--strict": _switch("exit 1 on a warning too"),
        }
        | _LLAMA
        | _ENGINE
        | _some(COMMON_OPTIONS, "--seed")
        | _CRASHES
        | _JSON,
        ("grammar reply.gbnf", "grammar schema.json --llama 9222"),
        ("--llama", "--schema", "--strict"),
    ),
    "bundle": Command(
        "bundle.run",
        "pack all that a run needs, for a host with no network",
        _BUNDLE | _some(TARGET_OPTIONS, "--llama", "--ik") | _RUN | _VERBOSE | _some(CHECK_OPTIONS, "--known-as"),
        ("bundle kit.pyz --llama 9222", "bundle --install kit.pyz"),
        ("--llama", "--ik", "--device", "--source-only", "--install", "--run"),
    ),
    "serve": Command(
        "serve.run",
        "run llama-server, the jev proxy or the ik driver by itself",
        _SERVE | _some(TARGET_OPTIONS, "--llama", "--ik") | _ENGINE | _LINE,
        ("serve llama --llama 9222 --model probe:attention",),
    ),
    "merge": Command(
        "merge.run",
        "join shards into one report, or several builds' reports into a matrix",
        {"reports": {"nargs": "+", "metavar": "REPORT", "help": "written by `check --json`"}}
        | _VERBOSE
        | REPORT_OPTIONS,
        ("merge shard-1.json shard-2.json --html report.html",),
    ),
    "builds": Command(
        "upkeep.builds",
        "list the published llama.cpp builds",
        _some(COMMON_OPTIONS, "--device") | {"--releases": _switch("list upstream's releases too")},
        ("builds",),
    ),
    "model": Command(
        "upkeep.model",
        "copy a probe or hf: model into this folder",
        {"name": {"help": "such as hybrid, attention-q8_0 or hf:REPO"}},
        ("model hybrid",),
    ),
    "init": Command("init.run", "write a commented pins.toml", _LINE, ('init --server-args "-m chat.gguf -c 8192"',)),
    "doctor": Command(
        "doctor.run",
        "say what is missing and how to get it",
        _some(COMMON_OPTIONS, "--runtime", "--device", "--pins") | _JSON,
        ("doctor --device cuda",),
    ),
    "clean": Command(
        "upkeep.clean",
        "show the cache and free it",
        {
            "names": {"nargs": "*", "metavar": "TEXT", "help": "free only the entries whose name has this"},
            "--dry-run": _switch("show the cache, and free nothing"),
        },
        ("clean --dry-run", "clean results"),
    ),
    "selftest": Command(
        "selftest.run",
        "break the engines on purpose, and confirm that the checks fail",
        _some(TARGET_OPTIONS, "--llama", "--ik")
        | _some(COMMON_OPTIONS, "--only", "--runtime", "--device", "--pins", "--seed", "--profile")
        | {"-k": _SELECT["-k"] | {"help": "only mutants whose name has this text; join several with `or`"}}
        | {"--full": _switch("run each mutant against every check of its promise")}
        | _JSON,
        ("selftest --only grammar",),
    ),
    "observe": Command(
        "observe.run",
        "for maintainers: record which builds have which of the catalogue's defects",
        {
            "reports": {"nargs": "+", "metavar": "REPORT", "help": "written by `check --json`"},
            "--into": {"metavar": "FILE", "help": "write this file in place of fixtures/observations.toml"},
        },
        ("observe 9222.json",),
    ),
}
_STATUSES = "Exit status: 0 holds, 1 failed or regressed, 2 bad usage or input, 3 could not verify."


def _with_examples(text: str, examples: Sequence[str]) -> str:
    return "\n".join([text, "", "for example:", *(f"  pinproof {each}" for each in examples)])


def parser() -> argparse.ArgumentParser:
    shared: dict[str, Any] = {"epilog": _STATUSES, "formatter_class": argparse.RawDescriptionHelpFormatter}
    about = _with_examples("Is it safe to move to this llama.cpp build?", COMMANDS["diff"].examples[:2])
    main = argparse.ArgumentParser("pinproof", description=about, **shared)
    main.add_argument("--version", action="version", version=f"pinproof {metadata.version('pinproof')}")
    commands = main.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    for name, told in COMMANDS.items():
        about = _with_examples(f"{told.text[0].upper()}{told.text[1:]}.", told.examples)
        command = commands.add_parser(name, help=told.text, description=about, allow_abbrev=False, **shared)
        words = [spec.get("metavar", flag.upper()) for flag, spec in told.arguments.items() if not flag.startswith("-")]
        command.usage = " ".join([f"pinproof {name} [OPTIONS]", *(["[OLD NEW]"] if name == "diff" else words)])
        more = command.add_argument_group("more options")
        for flag in dict.fromkeys([*told.main, *told.arguments]):
            is_option = flag.startswith("-")
            once: dict[str, Any] = {"action": Once} if is_option else {}
            group = more if is_option and told.main and flag not in told.main else command
            group.add_argument(flag, **once | told.arguments[flag])
    return main
