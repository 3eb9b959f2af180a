"""What the log of a server that has ended says of the cause."""

import re
import time
from collections.abc import Iterator

from pinproof.errors import Failure, Kind, coded

_LAST_WORDS = re.compile(r"what\(\): .*|\b\w+ error: .*|GGML_ASSERT\(.*|(?<=\.(?:cpp|hpp)):\d+: .*|(?<=\.[ch]):\d+: .*")
_FEWEST_TRIES, _MOST_TRIES, _SECONDS_OF_TRIES = 3, 20, 10


def last_words(log: str) -> str:
    """The line in which a dying engine names the cause, without its place in the source."""
    found = _LAST_WORDS.findall(log)
    # An error of the device comes first, and the abort that follows it says less.
    said = next((line for line in reversed(found) if " error: " in line[:20]), found[-1] if found else "")
    return re.sub(r"^(:\d+:|what\(\):) +", "", said).strip()[:200]


def load_error(log: str) -> str:
    found = re.search("error loading model: (.*)", log)
    return " ".join(found[1].split()) if found else ""


def has_lost_its_cause(log: str, exit_code: int | None) -> bool:
    """llama.cpp logs from a thread of its own, so on a busy machine it can end before the cause is written."""
    return exit_code == 1 and not re.search("error|fail|invalid|unknown|exception", log, re.I)


def tries_for_a_lost_cause() -> Iterator[None]:
    """Many of a start that is over at once, and few of one that loads a large model first."""
    deadline = time.monotonic() + _SECONDS_OF_TRIES
    for made in range(_MOST_TRIES):
        if made < _FEWEST_TRIES or time.monotonic() < deadline:
            yield


def crash_in(log: str, exit_code: int) -> Failure:
    return Failure(Kind.CRASH, coded(f"exit-{exit_code}", last_words(log).partition(": ")[0]))


def refusal_to_start(cause: str) -> Failure:
    """`cause` is the loader's error, where there is one. What follows a semicolon in it gives shapes."""
    return Failure(Kind.REFUSED, coded("does-not-start", cause.partition(";")[0].removeprefix("error loading model ")))
