"""The kinds of target, a row each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    pins: tuple[str, ...]  # the kinds of pin that it takes
    key_variable: str  # holds the API key of an attached server
    port: int  # of `pinproof serve`
    guest_of: str = ""  # with no pin of its own, our subject runs on this target's libraries
    subject_pins: tuple[str, ...] = ()  # these give our subject; the others give a llama-server


_ANY_SERVER = ("bin", "src", "image", "url")
LLAMA = Kind("llama", ("build", "release", *_ANY_SERVER), "LLAMA_API_KEY", 8080)
JEV = Kind("jev", ("url",), "JEV_API_KEY", 8153, guest_of=LLAMA.name, subject_pins=("url",))
IK = Kind("ik", ("crate", *_ANY_SERVER), "LLAMA_API_KEY", 8154, subject_pins=("crate",))
KINDS = {kind.name: kind for kind in (LLAMA, JEV, IK)}


def owner_of(target: str) -> str:
    """The target whose pin a run needs, to have this one."""
    return KINDS[target].guest_of or target
