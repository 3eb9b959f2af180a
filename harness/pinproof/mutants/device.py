"""Faults that show only on a device back end."""

from collections.abc import Callable
from dataclasses import replace

from pinproof.config.targets import JEV, LLAMA
from pinproof.servers.faults.mutant import Edit, Mutant
from pinproof.servers.runtime.instance import Command

_WRONG = r"logprob|token \d+ is|nats|is not the cold"


def _swallowing(command: Command) -> Command:
    """The device drops its work, and each call reports success: what an engine that ignores errors would see."""
    return replace(command, environment={**command.environment, "PINPROOF_FAULT_SWALLOWED": "1"})


def _miscomputing(command: Command) -> Command:
    return replace(command, argv=(*command.argv, "--rope-freq-scale", "0.8")) if command.offloads else command


def _with_value(flag: str, value: str) -> Callable[[Command], Command]:
    def relaunch(command: Command) -> Command:
        words = zip(("", *command.argv), command.argv, strict=False)
        return replace(command, argv=tuple(value if before == flag else word for before, word in words))

    return relaunch


def _mutant(name: str, promise: str, target: str, catchers: dict[str, str], **fault: object) -> Mutant:
    patterns = {f"fail_closed/*::test_{check}": reason for check, reason in catchers.items()}
    return replace(Mutant(f"device-{name}", promise, target, patterns, needs_gpu=True), **fault)  # type: ignore[arg-type]


MUTANTS = [
    _mutant(
        "error-swallowed-by-server",
        "fail_closed",
        LLAMA.name,
        {"server_*": f"{_WRONG}|wrong shape", "client_*": "terminating|device error"},
        relaunch=_swallowing,
    ),
    _mutant("error-swallowed-by-proxy", "fail_closed", JEV.name, {"proxy_*_device*": _WRONG}, relaunch=_swallowing),
    _mutant(
        "error-hidden-by-client",
        "fail_closed",
        LLAMA.name,
        {"client_*[*-lost-*]": "terminating|device error"},
        edits=(Edit("llmos/cpu.py", '"result": "CPU device error"', '"result": "done"'),),
    ),
    _mutant(
        "hang-waited-out-by-proxy",
        "fail_closed",
        JEV.name,
        {"proxy_*_device*[*hang*]": "gave no answer"},
        edits=(Edit("jev/watchdog.py", "os._exit(DEVICE_HUNG)", "pass"),),
    ),
    _mutant("computes-otherwise", "cache", LLAMA.name, {"*with_the_cpu": _WRONG}, relaunch=_miscomputing),
    _mutant(
        "missing-and-ignored",
        "fail_closed",
        LLAMA.name,
        {"missing_device_is_an_error": "the server started"},
        relaunch=_with_value("--device", "none"),
    ),
    _mutant(
        "memory-silently-shrunk",
        "fail_closed",
        LLAMA.name,
        {"out_of_memory_is_an_error": "the server started"},
        relaunch=_with_value("-c", "256"),
    ),
]
