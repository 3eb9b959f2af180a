"""What the message of a failure says of its kind: how grave it is, how large, and whether two are the same."""

import hashlib
import math
import re
from enum import StrEnum

CONTROL_FAILED = "the control request was not served"

_CRASH = re.compile(r"crashed with|dropped the connection|ended with exit code (?!1 )|segmentation fault|\(abort\)")
_HANG = re.compile(r"gave no answer|has not returned|was not ready after")
_LAST_WORDS = re.compile(r"what\(\): .*|\b\w+ error: .*|GGML_ASSERT\(.*|(?<=\.(?:cpp|hpp)):\d+: .*|(?<=\.[ch]):\d+: .*")
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TELLING = r"\[#[0-9a-f]{8}\]|(?:exit code|HTTP|status is) \d+"
_QUOTED = r"""(?<!\w)b?'(?:[^'\\]|\\.)*'|(?<![\w{:,\[])b?"(?:[^"\\]|\\.)*"(?![:,}\]]\S)"""
_VARYING = re.compile(
    rf"(?P<kept>{_TELLING})|(?P<text>{_QUOTED}|\[[-\d., ]*\])|(?P<number>(?:over )?(?<![\w.]){_NUMBER}(?!\w))"
)


class Fault(StrEnum):
    WRONG = "wrong"
    HANG = "hang"
    CRASH = "crash"


def headline(summary: str) -> str:
    return summary.strip().partition("\n")[0]


def fault_of(summary: str) -> Fault:
    line = headline(summary)
    return Fault.CRASH if _CRASH.search(line) else Fault.HANG if _HANG.search(line) else Fault.WRONG


def nats_of(summary: str) -> float | None:
    """How far off a wrong number or token was, where the message says."""
    line = headline(summary)
    if re.search(r"\b(logprob of \S+ is|but .* has|lead of( over)?) -?(nan|inf)\b|\b(nan|inf) nats", line):
        return math.inf
    if pair := re.search(rf"logprob of \S+ is ({_NUMBER}), but .* has ({_NUMBER})", line):
        return abs(float(pair[1]) - float(pair[2]))
    found = re.search(rf"lead of (?:over )?({_NUMBER}) nats|({_NUMBER}) nats apart", line)
    return abs(float(found[1] or found[2])) if found else None


def last_words(log: str) -> str:
    """The line in which a dying engine names the cause, without its place in the source."""
    found = _LAST_WORDS.findall(log)
    # An error of the device comes first, and the abort that follows it says less.
    said = next((line for line in reversed(found) if " error: " in line[:20]), found[-1] if found else "")
    return re.sub(r"^(:\d+:|what\(\):) +", "", said).strip()[:200]


def signs_of(summary: str) -> str:
    """Of a crash or a hang, only what tells it: not the request, nor the ordinary lines of the log."""
    line = headline(summary)
    if fault_of(summary) is Fault.HANG:
        return line[found.start() :] if (found := _HANG.search(line)) else line
    ending = re.findall(r"crashed|dropped the connection|exit code \d+(?: \([a-z ]+\))?|segmentation fault", line)
    return "\n".join([" with ".join(ending), last_words(summary.partition("\nexample: ")[0])])


def tagged(message: str, *facts: object) -> str:
    """For a failure whose numbers and text are its essence: one with other facts is then another failure."""
    return f"{message} [#{hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]}]"


def pattern_of(summary: str) -> str:
    """A regular expression for this failure, whatever example it was met on. Equal patterns mean one failure."""
    line = headline(summary)
    if death := re.search(r"exit code \d+", line) if fault_of(summary) is Fault.CRASH else None:
        cause = last_words(summary.partition("\nexample: ")[0])
        return death.group() + (rf"[\s\S]*{_generalised(cause.partition(': ')[0])}" if cause else r"\b")
    return f"^{_generalised(line)}"


def _generalised(line: str) -> str:
    def literal(text: str) -> str:
        return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)

    parts, end = [], 0
    for found in _VARYING.finditer(line):
        loose = literal(found.group()) if found["kept"] else ".*" if found["text"] else r"(?:over )?\S+"
        parts += [literal(line[end : found.start()]), loose]
        end = found.end()
    return "".join([*parts, literal(line[end:])])
