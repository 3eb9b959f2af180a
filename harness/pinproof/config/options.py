"""The options that the command line and pytest share: their flags, and their values before pins.toml is read."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from pinproof.builds.devices import DEVICES
from pinproof.builds.pins import SPELLINGS
from pinproof.errors import BadInput
from pinproof.system.resources import FOLDERS

Table = dict[str, dict[str, Any]]
MODEL_CHOICES = ("both", "own", "probes")
_TARGET, _COMMON, _CHECK, _REPORT = "target", "common", "check", "report"


class Once(argparse.Action):
    """argparse would keep the last value alone."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if (earlier := getattr(found, self.dest, None)) not in (None, self.default, value):
            parser.error(f"{flag} takes one value, and was given {earlier} and {value}")
        setattr(found, self.dest, value)


def _flag(group: str, takes: str | Sequence[str], text: str, default: object = None, **more: Any) -> Any:
    """`takes` names the value, or lists the choices. A default of False makes a switch, and one of () a list."""
    value = {"metavar": takes} if isinstance(takes, str) else {"choices": list(takes)}
    shape = {"action": "store_true"} if default is False else value | {"action": "append" if default == () else Once}
    return field(default=default, metadata={group: {"help": text, **shape, **more}})


def destination(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


@dataclass(frozen=True)
class Options:
    llama: str | None = _flag(_TARGET, "PIN", f"the llama.cpp to verify: {SPELLINGS}")
    ik: str | None = _flag(_TARGET, "PIN", "the ik_llama.cpp to verify")
    jev: str | None = _flag(_TARGET, "url:URL", "a running /v1/systemone server to verify (key in JEV_API_KEY)")
    only: Sequence[str] = _flag(_COMMON, "FOLDER[,..]", f"run only these folders of checks: {', '.join(FOLDERS)}", ())
    runtime: str = _flag(_COMMON, ["auto", "docker", "process"], "where engines run", "auto", action="store")
    device: str | None = _flag(_COMMON, list(DEVICES), "what engines compute on (default: cpu)")
    profile: str = _flag(_COMMON, ["quick", "thorough"], "quick suits a pull request, and thorough a night", "quick")
    seed: int = _flag(_COMMON, "SEED", "seed of the generated examples", 0, type=int)
    pins: str | None = _flag(_COMMON, "FILE", "read this file in place of ./pins.toml")
    known_failures: str | None = _flag(_COMMON, "FILE", "your own list, in place of ./known-failures.toml")
    model: str | None = _flag(_COMMON, "GGUF", "your model, hf:REPO[:FILE] or twin:MODEL, beside the probes")
    models: str | None = _flag(_COMMON, MODEL_CHOICES, "run the folders on your model, on the probes, or on both")
    draft_model: str | None = _flag(_COMMON, "GGUF", "a draft model for --model")
    server_args: Sequence[str] = _flag(_COMMON, "LINE", "your llama-server launch line, which is really started", ())
    deployment: Sequence[str] = _flag(_COMMON, "FILE", "a compose file or the like that starts llama-server", ())
    pinned_in: Sequence[str] = _flag(_COMMON, "FILE[#KEY]", "where your pin is, if there are several", ())
    template: Sequence[str] = _flag(_COMMON, "FILE", "a chat template of yours", ())
    checks: Sequence[str] = _flag(_COMMON, "PATH", "a file or folder of your own pytest checks", ())
    client: str | None = _flag(_COMMON, "MODULE:CLASS", "your LLMOS client, in place of ours")
    proxy_build: str | None = _flag(_COMMON, "COMMAND", "builds your /v1/systemone proxy against $PINPROOF_PREFIX")
    proxy_start: str | None = _flag(_COMMON, "COMMAND", "starts your proxy, with $PINPROOF_MODEL on $PINPROOF_PORT")
    program_timeout: float | None = _flag(
        _COMMON, "SECONDS", "how long the command after -- may run (default: 600)", type=float
    )
    traces: str | None = _flag(_COMMON, "DIR", "also replay what `pinproof record` stored there")
    request_timeout: float | None = _flag(
        _COMMON, "SECONDS", "how long to wait for a reply (default: 60 on a probe, else 600)", type=float
    )
    artifacts: str | None = _flag(_COMMON, "DIR", "where failures are saved (default: .pinproof)")
    reference: str | None = _flag(_CHECK, "url:URL", "a second /v1/systemone server: run the agreement study")
    thresholds: str | None = _flag(_CHECK, "NAME=VALUE[,..]", "limits of the agreement study")
    known_as: str | None = _flag(_CHECK, "BUILD", "take a bin:, src:, image: or url: pin for this build")
    allow_crashes: bool = _flag(_CHECK, "", "run checks that can kill a server on an attached URL too", False)
    fresh_servers: bool = _flag(_CHECK, "", "start new servers for each check", False)
    shard: str | None = _flag(_CHECK, "I/N", "run the I-th of N parts; join them with `pinproof merge`")
    mutant: str | None = _flag(_CHECK, "NAME", "plant one of the selftest's faults")
    quiet: bool = _flag(_CHECK, "", "show no results until the end", False)
    checks_from: str | None = _flag(_CHECK, "FILE", "run only the check ids listed there, one a line")
    json: str | None = _flag(_REPORT, "FILE", "write the report as JSON")
    junit: str | None = _flag(_REPORT, "FILE", "write the report as JUnit XML")
    markdown: str | None = _flag(_REPORT, "FILE", "write the report as Markdown, for a pull request comment")
    html: str | None = _flag(_REPORT, "FILE", "write the report as one self-contained page")
    # pytest has the first three itself, and the others belong to commands.
    k: Sequence[str] = ()
    n: str | None = None
    verbose: bool = False
    rerun: bool = False
    program: Sequence[str] = ()  # the words after --

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Options":
        """From a parser's values, which may lack some of these and have others."""
        given = {each.name: values[each.name] for each in fields(cls) if values.get(each.name) is not None}
        for name, value in given.items():
            if name != "program" and any(
                isinstance(each, str) and not each.strip() for each in (value if isinstance(value, list) else [value])
            ):
                raise BadInput(f"{'-' * min(len(name), 2)}{name.replace('_', '-')} is empty; is a variable unset?")
        return cls(**given)

    @property
    def keyword(self) -> str | None:
        """Each -k adds its checks."""
        return " or ".join(self.k) or None


def _table(group: str) -> Table:
    """For argparse, and for pytest's parser."""
    return {
        f"--{each.name.replace('_', '-')}": each.metadata[group] for each in fields(Options) if group in each.metadata
    }


TARGET_OPTIONS, COMMON_OPTIONS, CHECK_OPTIONS, REPORT_OPTIONS = map(_table, (_TARGET, _COMMON, _CHECK, _REPORT))
