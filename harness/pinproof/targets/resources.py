"""A spec's targets, ready for checks to use."""

from collections.abc import Callable
from functools import cached_property

from pinproof.errors import Unsupported
from pinproof.kinds import IK, JEV, KINDS
from pinproof.pins.pin import Pin
from pinproof.spec import Spec
from pinproof.targets.base import Target
from pinproof.targets.engine import Engine
from pinproof.targets.host import Host
from pinproof.targets.llmos import load_client
from pinproof.targets.subjects import Ik, Jev

_SUBJECTS: dict[str, Callable[[Pin, Host], Target]] = {JEV.name: Jev, IK.name: Ik}
_WITHOUT_LIBRARIES = ("url", "image")


class Resources:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.host = spec, Host(spec)
        if spec.client:
            self.client_class  # noqa: B018 - a bad --client is bad input
        self.targets: dict[str, Target] = {}
        for name, kind in KINDS.items():
            owner = self.targets.get(kind.guest_of)
            if pin := spec.pins.get(name):
                is_subject = pin.kind in kind.subject_pins
                self.targets[name] = _SUBJECTS[name](pin, self.host) if is_subject else Engine(name, pin, self.host)
            elif isinstance(owner, Engine) and owner.pin.kind not in _WITHOUT_LIBRARIES:
                self.targets[name] = Jev(owner.pin, self.host, owner)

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
        return load_client(self.spec.client, self.host.mutant)

    def close(self) -> None:
        self.host.close()
