"""Real device errors: a library that is preloaded into an engine, and the signals that steer it."""

import re
import signal
import time
from enum import StrEnum
from functools import cache
from pathlib import Path

from pinproof.builds.toolchain import compiler, run_tool
from pinproof.errors import CannotVerify, Inconclusive
from pinproof.servers.runtime.instance import Instance
from pinproof.system.cache import cached, digest

_SOURCE = Path(__file__).with_name("device.c")
_ANSWER_SECONDS = 30
_OUT_OF_REACH = (
    "no device error can be injected: the build drops LD_PRELOAD, or does not call its device through a shared Vulkan "
    "loader or CUDA runtime; -k 'not device_errors' leaves these checks out"
)


class DeviceFault(StrEnum):
    LOST = "lost"
    ALLOCATION = "allocation"
    HANG = "hang"


@cache
def library() -> Path:
    def make(folder: Path) -> None:
        # Symbolic, so that the addresses which it hands out are its own functions.
        flags = ["-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
        run_tool("compiling the device faults", [*compiler("CC"), *flags, _SOURCE, "-ldl", "-o", "faults.so"], folder)

    return cached(f"tools/device-faults-{digest(_SOURCE.read_text())[:8]}", make).path / "faults.so"


def variables(fault: DeviceFault, at_load: bool = False) -> dict[str, str]:
    return {"LD_PRELOAD": str(library()), "PINPROOF_FAULT": fault.value} | (
        {"PINPROOF_FAULT_AT_LOAD": "1"} if at_load else {}
    )


class Switch:
    """Steers the library inside one running server."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def _said(self) -> list[str]:
        return re.findall(r"^device fault: (.+)$", self._instance.log(), re.M)

    def _tell(self, number: int, *answers: str) -> str:
        self._instance.signal(number)
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not (answer := next((each for each in self._said() if each in answers), "")):
            if self._instance.exit_code() is not None:
                return ""
            if time.monotonic() > deadline:
                raise Inconclusive("the device faults do not answer a signal")
            time.sleep(0.02)
        return answer

    @property
    def has_struck(self) -> bool:
        return "struck" in self._said()

    def require_reach(self) -> None:
        if not self._said():
            raise CannotVerify(_OUT_OF_REACH)

    def count(self) -> None:
        self.require_reach()  # or the signal would end the server
        self._tell(signal.SIGUSR1, "counting")

    def arm(self) -> None:
        """The fault strikes after half of the work that was counted."""
        if self._tell(signal.SIGUSR2, "armed", "saw no work") == "saw no work":
            raise CannotVerify(_OUT_OF_REACH)

    def recover(self) -> None:
        self._tell(signal.SIGUSR1, "recovered")
