"""The `stage` fixture's view of a run's resources. New checks ask for `spec` and `run_resources`."""

from dataclasses import dataclass
from typing import Any

from pinproof.spec import Spec
from pinproof.targets.host import Host
from pinproof.targets.resources import Resources


@dataclass(frozen=True)
class Plan:
    values: Spec

    def __getattr__(self, name: str) -> Any:
        return getattr(self.values, name)


@dataclass(frozen=True)
class Stage:
    resources: Resources

    @property
    def plan(self) -> Plan:
        return Plan(self.resources.spec)

    @property
    def context(self) -> Host:
        return self.resources.host

    def __getattr__(self, name: str) -> Any:
        return getattr(self.resources, name)
