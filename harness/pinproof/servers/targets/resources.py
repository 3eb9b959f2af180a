"""A spec's targets, ready for checks to use."""

from collections.abc import Callable
from functools import cached_property

from pinproof.builds.pin import Pin
from pinproof.config.spec import Spec
from pinproof.config.targets import IK, JEV, KINDS
from pinproof.errors import Unsupported
from pinproof.servers.faults.mutant import Mutant
from pinproof.servers.targets.base import Target
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.host import Host
from pinproof.servers.targets.llmos import load_client
from pinproof.servers.targets.own_proxy import OwnProxy
from pinproof.servers.targets.subjects import Ik, Jev

_SUBJECTS: dict[str, Callable[[Pin, Host], Target]] = {JEV.name: Jev, IK.name: Ik}


class Resources:
    def __init__(self, spec: Spec, mutant: Mutant | None = None) -> None:
        self.spec, self.host = spec, Host(spec, mutant)
        if spec.client:
            self.client_class  # noqa: B018 - a bad --client is bad input
        self.targets: dict[str, Target] = {}
        for name, kind in KINDS.items():
            owner = self.targets.get(kind.guest_of)
            if pin := spec.pins.get(name):
                is_subject = pin.subject_of == name
                self.targets[name] = _SUBJECTS[name](pin, self.host) if is_subject else Engine(name, pin, self.host)
            elif isinstance(owner, Engine) and owner.pin.has_files:
                own = spec.commands if spec.proxy else None
                self.targets[name] = (
                    OwnProxy(owner.pin, self.host, owner, own) if own else Jev(owner.pin, self.host, owner)
                )

    @property
    def engines(self) -> list[Engine]:
        return [target for target in self.targets.values() if isinstance(target, Engine)]

    def proxy_on(self, engine: Engine) -> Jev:
        """Our proxy on this engine's own libllama."""
        jev = self.targets.get(JEV.name)
        if not (isinstance(jev, Jev) and jev.engine is engine):
            raise Unsupported("our proxy does not run on this build")
        return jev

    @cached_property
    def client_class(self) -> type:
        return load_client(self.spec.client, self.host.mutant, self.spec.code_folder)

    def close(self) -> None:
        self.host.close()
