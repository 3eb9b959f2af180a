"""The options that the command line and pytest share: their flags, and their values before pins.toml is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from pinproof.devices import DEVICES
from pinproof.pins.pin import KINDS
from pinproof.resources import FOLDERS

Table = dict[str, dict[str, Any]]
MODEL_CHOICES = ("both", "own", "probes")
TARGET_OPTIONS: Table = {
    "--llama": {"metavar": "PIN", "help": f"the llama.cpp to verify: {KINDS}"},
    "--ik": {"metavar": "PIN", "help": "the ik_llama.cpp to verify"},
    "--jev": {"metavar": "url:URL", "help": "a running /v1/systemone server to verify (key in JEV_API_KEY)"},
}
COMMON_OPTIONS: Table = {
    "--only": {"metavar": "FOLDER[,..]", "help": f"any of {', '.join(FOLDERS)}"},
    "--runtime": {"choices": ["auto", "docker", "process"], "default": "auto", "help": "where engines run"},
    "--device": {"choices": list(DEVICES), "help": "what engines compute on (default: cpu)"},
    "--profile": {"choices": ["quick", "thorough"], "default": "quick", "help": "for a pull request, or for the night"},
    "--seed": {"type": int, "default": 0, "help": "seed of the generated examples"},
    "--pins": {"metavar": "FILE", "help": "in place of ./pins.toml"},
    "--known-failures": {"metavar": "FILE", "help": "your own list, in place of ./known-failures.toml"},
    "--model": {"metavar": "GGUF", "help": "your model, hf:REPO[:FILE] or twin:MODEL, beside the probes"},
    "--models": {"choices": MODEL_CHOICES, "help": "run the folders on your model, on the probes, or on both"},
    "--draft-model": {"metavar": "GGUF", "help": "a draft model for --model"},
    "--server-args": {"metavar": "LINE", "help": "your llama-server launch line, which is really started"},
    "--template": {"metavar": "FILE", "action": "append", "help": "a chat template of yours"},
    "--checks": {"metavar": "PATH", "action": "append", "help": "a file or folder of your own pytest checks"},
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


@dataclass(frozen=True)
class Options:
    llama: str | None = None
    ik: str | None = None
    jev: str | None = None
    only: str | None = None
    k: str | None = None
    n: str | None = None
    runtime: str = "auto"
    device: str | None = None
    profile: str = "quick"
    seed: int = 0
    pins: str | None = None
    known_failures: str | None = None
    model: str | None = None
    models: str | None = None
    draft_model: str | None = None
    server_args: str | None = None
    template: Sequence[str] = ()
    checks: Sequence[str] = ()
    client: str | None = None
    traces: str | None = None
    request_timeout: float | None = None
    artifacts: str | None = None
    reference: str | None = None
    thresholds: str | None = None
    known_as: str | None = None
    allow_crashes: bool = False
    fresh_servers: bool = False
    shard: str | None = None
    mutant: str | None = None
    quiet: bool = False
    checks_from: str | None = None
    json: str | None = None
    junit: str | None = None
    markdown: str | None = None
    html: str | None = None
    rerun: bool = False

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Options":
        """From a parser's values, which may lack some of these and have others."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if values.get(each.name) is not None})
