"""Jinja programs, made from the syntax, filters, tests and methods that real chat templates use."""

import random
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from pinproof.checks.generated.drawing import seeded
from pinproof.oracles.rendering import Underivable, render
from pinproof.oracles.turns import Json
from pinproof.system import resources
from pinproof.system.toml import Table, TomlFile

_PLAIN = {
    "S": ["text", "'banana split'", "'a'"],
    "I": ["2", "7"],
    "L": ["words"],
    "N": ["[3, 1, 2]"],
    "D": ["table"],
    "R": ["rows"],
    "B": ["true", "false"],
}
_NAMES = (
    "{% set text = ' A tide é\\nat 12 ' %}{% set words = ['b', 'a', '', 'C c', 'a'] %}"
    "{% set table = {'k': 'v<é>', 'b': 1} %}{% set rows = [{'k': 'y', 'n': 1}, {'k': 'x'}] %}"
)
_HOLE = re.compile("<([SILNDRBA])>")
START, END, CONTROL = "[[", "]]", "control"


@dataclass(frozen=True)
class Program:
    source: str
    forms: tuple[str, ...]
    wanted: str = ""


class _File(Table):
    forms: dict[str, list[str]]


@cache
def _forms() -> dict[str, list[str]]:
    return TomlFile(resources.SURFACE / "jinja.toml", 1).read(_File).forms


def request_for(name: str) -> Json:
    return {"messages": [{"role": "user", "content": name}]}


def template_of(programs: dict[str, Program]) -> str:
    """One template that runs the program which the user's message names."""
    branches = "".join(
        f"{{% elif messages[0].content == '{name}' %}}{START}{each.source}{END}" for name, each in programs.items()
    )
    otherwise = "{% else %}{% for m in messages %}" + START + "{{ m.content }}" + END + "{% endfor %}{% endif %}"
    return _NAMES + "{% if false %}" + branches + otherwise


def _filled(form: str, choose: Callable[[str], str]) -> str:
    return _HOLE.sub(lambda hole: choose(hole[1]), form)


def _program(kind: str, source: str, *forms: str) -> Program | None:
    """None if the values do not suit the form."""
    printing = {"statement": "%s", "B": "{{ 'yes' if %s else 'no' }}", "S": "{{ %s }}", "I": "{{ %s }}"}
    program = Program(printing.get(kind, "{{ (%s)|tojson }}") % source, forms)
    try:
        return replace(program, wanted=render(template_of({"p": program}), request_for("p")))
    except Underivable:
        return None


def _alone(kind: str, form: str) -> Iterator[Program | None]:
    """With each plain value in its holes. A failure then names one form, whatever the seed."""
    for index in range(5 if "<A>" in form else 2):
        choose = {hole: values[index % len(values)] for hole, values in _PLAIN.items()}
        yield _program(kind, _filled(form, (choose | {"A": choose["SILDB"[index]]}).__getitem__), form)


def _nested(kind: str, form: str, draw: random.Random) -> Program | None:
    """With another form in its first hole."""

    def plain(hole: str) -> str:
        return draw.choice(_PLAIN[draw.choice("SILDB") if hole == "A" else hole])

    hole = _HOLE.findall(form)[0]
    inner = draw.choice(_forms()[draw.choice("SILDB") if hole == "A" else hole])
    return _program(kind, _filled(form.replace(f"<{hole}>", f"({inner})", 1), plain), form, inner)


@cache
def programs(seed: int, turn: int) -> dict[str, Program]:
    draw = seeded("jinja", seed, turn)
    forms = [(kind, form) for kind, listed in _forms().items() for form in listed]
    found = [] if turn else [program for each in forms for program in _alone(*each)]
    found += [
        _nested(*each, draw)
        for each in draw.choices([each for each in forms if _HOLE.search(each[1])], k=200 if turn else 60)
    ]
    return {f"p{zlib.crc32(each.source.encode()):x}": each for each in found if each}
