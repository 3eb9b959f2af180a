"""Servers on a device that fails at a chosen moment."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pinproof.errors import Inconclusive, Violation
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.clients.systemone import SystemOne
from pinproof.servers.faults import device
from pinproof.servers.faults.device import DeviceFault, Switch
from pinproof.servers.runtime.instance import StartFailed
from pinproof.servers.targets import tolerance
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.launch import Launch
from pinproof.servers.targets.subjects import Jev

PROBE = "attention"
_HANG_SECONDS = 1  # for which a server is watched while its device hangs


class FailingDevice(ExitStack):
    """Its servers are removed when it closes."""

    def __init__(self, fault: DeviceFault) -> None:
        super().__init__()
        self.fault = fault
        self.rehearsal_seconds = 0.0

    def server(self, engine: Engine, *, at_load: bool = False) -> LlamaServer:
        model, variables = engine.host.model(PROBE), device.variables(self.fault, at_load)
        launch = Launch(model, files=(device.library(),), variables=tuple(variables.items()))
        if at_load:
            endpoint = engine.host.start_unready(engine.name, engine.command_for(launch, launch.spellings()[0]), model)
        else:
            endpoint = engine.start(launch)
        self.callback(endpoint.remove)
        return LlamaServer(endpoint, lambda server: tolerance.for_probe(model, engine.host.device.name))

    def proxy(self, jev: Jev, *flags: str, at_load: bool = False) -> SystemOne:
        host, model = jev.host, jev.host.model(PROBE)
        plain = jev.command(model, *jev.build_flags, *flags)
        environment = {**plain.environment, **device.variables(self.fault, at_load)}
        command = replace(plain, mounts=(*plain.mounts, device.library()), environment=environment)
        endpoint = (host.start_unready if at_load else host.serve)(jev.name, command, model)
        self.callback(endpoint.remove)
        return SystemOne(endpoint, tolerance.for_probe(model, host.device.name))

    def comes_up(self, endpoint: Endpoint) -> bool:
        """Whether a server whose device fails at load reports that it is healthy."""
        instance, switch = endpoint.instance, Switch(endpoint.instance)
        endpoint.spoiled, deadline = True, time.monotonic() + endpoint.timeout
        while not switch.has_struck and instance.exit_code() is None and time.monotonic() < deadline:
            if instance.is_healthy():
                switch.require_reach()
                return True
            time.sleep(0.05)
        self.require_strike(endpoint)
        try:
            instance.wait_until_ready(
                endpoint.name, _HANG_SECONDS if self.fault is DeviceFault.HANG else endpoint.timeout
            )
        except StartFailed as failure:
            if failure.exit_code == 0:
                raise Violation(
                    f"{endpoint.name} ended with success, although its device failed", code="not-failed-closed"
                ) from None
            if failure.exit_code is None and self.fault is not DeviceFault.HANG:
                raise Violation.of(failure.failure, f"its device failed, and {failure}") from None
            return False
        return True

    @contextmanager
    def halfway(self, endpoint: Endpoint, rehearse: Callable[[], object], *, recovers: bool = True) -> Iterator[None]:
        """In the block, the device fails after half of the work that `rehearse` gives it.

        If it `recovers`, a hang ends as a driver's watchdog ends it, and memory is back after the block.
        """
        switch, ended = Switch(endpoint.instance), threading.Event()
        switch.count()
        began = time.monotonic()
        with trial.as_control():
            rehearse()
        self.rehearsal_seconds = time.monotonic() - began
        switch.arm()
        endpoint.spoiled = True

        def drive() -> None:
            while not ended.wait(0.05) and not (self.fault is DeviceFault.HANG and switch.has_struck):
                pass
            if not ended.wait(_HANG_SECONDS):
                trial.current().evidence["healthy_while_hung"] = endpoint.instance.is_healthy()
            if switch.has_struck:
                switch.recover()

        driver = threading.Thread(target=drive if recovers else None, daemon=True)
        driver.start()
        try:
            yield
        finally:
            ended.set()
            driver.join()
        self.require_strike(endpoint)

    def require_strike(self, endpoint: Endpoint) -> None:
        deadline = time.monotonic() + 5  # a container's log lags
        while not Switch(endpoint.instance).has_struck:
            if time.monotonic() > deadline:
                raise Inconclusive(f"the device did not fail while {endpoint.name} used it")
            time.sleep(0.05)
