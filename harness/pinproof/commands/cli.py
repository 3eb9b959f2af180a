"""The `pinproof` command: reads the arguments, and hands them to the command's module."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from pinproof.commands.arguments import COMMANDS, parser
from pinproof.commands.guard import guarded, showing_progress
from pinproof.config.written import keys_among
from pinproof.errors import BAD_INPUT, BadInput
from pinproof.system import outlet
from pinproof.system.files import user_path
from pinproof.system.outputs import FORMATS, EarlierReports, require_apart, require_writable

_NAME_A_FILE = ("report", "old", "new", "good", "bad", "to", "file", "schema", "pins", "known_failures", "checks_from")
_TAKE_A_PROGRAM = ("check", "diff", "bisect", "bump")
_LONG = ("check", "diff", "bisect", "bump", "selftest")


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
    module, _, function = COMMANDS[arguments.command].function.partition(".")

    earlier = EarlierReports({})

    def command() -> int:
        nonlocal earlier
        named = [*map(values.get, _NAME_A_FILE), *values.get("reports", ()), "pins.toml", "known-failures.toml"]
        if values.get("list") and any(map(values.get, FORMATS)):
            raise BadInput("--list only prints, and writes no report")
        require_writable(values)
        paths = [path for each in named if each for path in (each, each.partition(":")[2].strip())]  # as in src:tree
        require_apart(values, map(user_path, filter(None, paths)))
        earlier = EarlierReports(values)
        with showing_progress() if arguments.command in _LONG else nullcontext():
            return int(getattr(importlib.import_module(f"pinproof.commands.{module}"), function)(arguments))

    status = guarded(command)
    earlier.put_back() if status == BAD_INPUT else earlier.discard()
    return status
