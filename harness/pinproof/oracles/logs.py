"""What the log of a server that has ended says of the cause."""

import re

from pinproof.errors import Failure, Kind, coded

_LAST_WORDS = re.compile(r"what\(\): .*|\b\w+ error: .*|GGML_ASSERT\(.*|(?<=\.(?:cpp|hpp)):\d+: .*|(?<=\.[ch]):\d+: .*")


def last_words(log: str) -> str:
    """The line in which a dying engine names the cause, without its place in the source."""
    found = _LAST_WORDS.findall(log)
    # An error of the device comes first, and the abort that follows it says less.
    said = next((line for line in reversed(found) if " error: " in line[:20]), found[-1] if found else "")
    return re.sub(r"^(:\d+:|what\(\):) +", "", said).strip()[:200]


def load_error(log: str) -> str:
    found = re.search("error loading model: (.*)", log)
    return " ".join(found[1].split()) if found else ""


def crash_in(log: str, exit_code: int) -> Failure:
    return Failure(Kind.CRASH, coded(f"exit-{exit_code}", last_words(log).partition(": ")[0]))


def refusal_to_start(cause: str) -> Failure:
    """`cause` is the loader's error, where there is one. What follows a semicolon in it gives shapes."""
    return Failure(Kind.REFUSED, coded("does-not-start", cause.partition(";")[0].removeprefix("error loading model ")))
