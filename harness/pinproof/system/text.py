"""Engine and user text stays text: these make it safe for each format."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """Spell out what would steer a terminal or break an XML parser."""
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def code_span(text: object) -> str:
    """Markdown inline code, safe in a table cell."""
    line = " ".join(printable(text).split()).replace("|", "\\|") or " "
    ticks = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line}`"


def code_block(text: object, language: str = "text") -> str:
    body = printable(text).rstrip()
    fence = "`" * max(3, max(map(len, re.findall("`+", body)), default=0) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def headline(text: str) -> str:
    return text.strip().partition("\n")[0]


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count} {noun if count == 1 else many or noun + 's'}"
