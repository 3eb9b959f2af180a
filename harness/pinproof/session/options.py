"""The options that `pinproof check` and `pytest suites` share, and what they ask to have verified."""

import argparse
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinproof import resources
from pinproof.config import find_pins, load_pins
from pinproof.errors import BadInput
from pinproof.files import suggestion, user_path
from pinproof.known import KnownFailure, load_known_failures
from pinproof.oracles.agreement import parse_thresholds
from pinproof.pins.install import PIN_KINDS, check_kind
from pinproof.pins.pin import KINDS, Pin, parse_pin
from pinproof.report.results import FOLDERS

Table = dict[str, dict[str, Any]]
TARGET_OPTIONS: Table = {
    "--llama": {"metavar": "PIN", "help": f"the llama.cpp to verify: {KINDS}"},
    "--ik": {"metavar": "PIN", "help": "the ik_llama.cpp to verify"},
    "--jev": {"metavar": "url:URL", "help": "a running /v1/systemone server to verify (key in JEV_API_KEY)"},
}
COMMON_OPTIONS: Table = {
    "--only": {"metavar": "PROMISE[,..]", "help": f"any of {', '.join(FOLDERS)}"},
    "--runtime": {"choices": ["auto", "docker", "process"], "default": "auto", "help": "where engines run"},
    "--device": {"choices": ["cpu", "cuda"], "default": "cpu", "help": "what engines compute on"},
    "--profile": {"choices": ["quick", "thorough"], "default": "quick", "help": "for a pull request, or for the night"},
    "--seed": {"type": int, "default": 0, "help": "seed of the generated examples"},
    "--pins": {"metavar": "FILE", "help": "in place of ./pins.toml"},
    "--known-failures": {"metavar": "FILE", "help": "your own list, in place of ./known-failures.toml"},
    "--model": {"metavar": "GGUF", "help": "your model, or hf:REPO[:FILE], in place of the probes"},
    "--draft-model": {"metavar": "GGUF", "help": "a draft model for --model"},
    "--client": {"metavar": "MODULE:CLASS", "help": "your LLMOS client, in place of ours"},
    "--traces": {"metavar": "DIR", "help": "also replay what `pinproof record` stored there"},
    "--request-timeout": {"type": float, "metavar": "SECONDS", "help": "default: 60 on a probe, else 600"},
    "--artifacts": {"metavar": "DIR", "help": "where failures are saved (default: .pinproof)"},
}
CHECK_OPTIONS: Table = {
    "--reference": {"metavar": "url:URL", "help": "a second /v1/systemone server: run the agreement study"},
    "--thresholds": {"metavar": "NAME=VALUE[,..]", "help": "limits of the agreement study"},
    "--known-as": {"metavar": "BUILD", "help": "apply this build's known failures to a bin:, image: or url: pin"},
    "--allow-crashes": {"action": "store_true", "help": "run checks that can kill a server on an attached URL too"},
    "--fresh-servers": {"action": "store_true", "help": "start new servers for each check"},
    "--shard": {"metavar": "I/N", "help": "run the I-th of N parts; join them with `pinproof merge`"},
    "--mutant": {"metavar": "NAME", "help": "plant one of the selftest's faults"},
    "--quiet": {"action": "store_true", "help": "show no results until the end"},
    "--checks-from": {"metavar": "FILE", "help": "run only the check ids listed there, one a line"},
}
REPORT_OPTIONS: Table = {
    "--json": {"metavar": "FILE", "help": "write the report as JSON"},
    "--junit": {"metavar": "FILE", "help": "... as JUnit XML"},
    "--markdown": {"metavar": "FILE", "help": "... as Markdown, sized for a pull request comment"},
    "--html": {"metavar": "FILE", "help": "... as one self-contained page"},
}


def destination(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def as_flags(values: argparse.Namespace, *tables: Table, skip: tuple[str, ...] = ()) -> list[str]:
    """The options that differ from their defaults, as a command line."""
    flags = []
    for flag, spec in (item for table in tables for item in table.items()):
        value = getattr(values, destination(flag), None)
        if flag not in skip and value is not None and value is not False and value != spec.get("default"):
            flags.append(flag if value is True else f"{flag}={value}")
    return flags


def parse_promises(text: str | None) -> list[str]:
    names = [name.strip().lower().replace("-", "_") for name in (text or "").split(",") if name.strip()]
    if text is not None and not names:
        raise BadInput(f"--only names no promise; choose from {', '.join(FOLDERS)}")
    for name in names:
        if name not in FOLDERS:
            raise BadInput(f"--only: there is no promise {name!r}; {suggestion(name, FOLDERS)}")
    return names


@dataclass
class Plan:
    values: argparse.Namespace
    pins: dict[str, Pin]  # by target; jev is here only when it is attached
    named: list[str]  # the targets that were asked for by name
    only: list[str]
    shard: tuple[int, int] | None
    known: list[KnownFailure] = field(repr=False)

    def replay_command(self, target: str, check_id: str) -> str:
        owner = target if target in self.pins else "llama"
        skip = ("--only", "--shard", "--checks-from", "--artifacts", "--quiet")
        flags = as_flags(self.values, COMMON_OPTIONS, CHECK_OPTIONS, skip=skip)
        return shlex.join(["pinproof", "check", f"--{owner}", str(self.pins[owner]), *flags, "-k", check_id])


def make_plan(values: argparse.Namespace) -> Plan:
    """Fills in `values` with the settings of pins.toml."""
    path = find_pins(values.pins)
    file = load_pins(path, values.device)
    named = [target for target in PIN_KINDS if getattr(values, target) is not None]
    pins = {target: check_kind(target, parse_pin(getattr(values, target))) for target in named} or file.pins
    if not pins:
        raise BadInput(f'{path} pins nothing; add a line such as llama = "9222"')
    pins = {name: file.pins[name] if file.pins.get(name) == pin else pin for name, pin in pins.items()}  # checksums
    if all(pin.kind == "url" for pin in pins.values()):
        if values.model:
            raise BadInput("--model cannot be used with url: pins alone: an attached server runs its own model")
        file.settings.pop("model", None)
    for key, value in file.settings.items():
        if getattr(values, key, None) is None:
            setattr(values, key, value)
    if values.reference:
        check_kind("jev", parse_pin(values.reference))
    parse_thresholds(values.thresholds)
    if values.thresholds and not values.reference:
        raise BadInput("--thresholds gates the agreement study, which needs --reference")
    if values.request_timeout is not None and not 0 < values.request_timeout < 1e6:
        raise BadInput("--request-timeout must be a positive number of seconds")
    own = user_path(values.known_failures) if values.known_failures else _beside(path) / "known-failures.toml"
    lists = [*resources.KNOWN_LISTS, *([own] if values.known_failures or own.exists() else [])]
    known = [failure for source in dict.fromkeys(lists) for failure in load_known_failures(source)]
    return Plan(values, pins, named, parse_promises(values.only), _shard(values.shard), known)


def _beside(pins: Path) -> Path:
    return Path.cwd() if pins == resources.PINS else pins.parent


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"bad --shard {text!r}: write I/N, with I from 1 to N")
    return int(found[1]), int(found[2])
