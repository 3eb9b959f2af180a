"""The kinds of target, a row each."""

from dataclasses import dataclass

from pinproof.builds.pin import IK_LLAMA_CPP, JEV_SERVER, LLAMA_CPP


@dataclass(frozen=True)
class TargetKind:
    name: str
    key_variable: str  # holds the API key of an attached server
    port: int  # of `pinproof serve`
    guest_of: str = ""  # with no pin of its own, our subject runs on this target's libraries


LLAMA = TargetKind(LLAMA_CPP, "LLAMA_API_KEY", 8080)
JEV = TargetKind(JEV_SERVER, "JEV_API_KEY", 8153, guest_of=LLAMA.name)
IK = TargetKind(IK_LLAMA_CPP, "LLAMA_API_KEY", 8154)
KINDS = {kind.name: kind for kind in (LLAMA, JEV, IK)}


def owner_of(target: str) -> str:
    """The target whose pin a run needs, to have this one."""
    return KINDS[target].guest_of or target
