"""The table of llama-server's routes, fields and flags, in fixtures/surface."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pydantic import Field

from pinproof.system import resources
from pinproof.system.toml import Table, TomlFile

FORMAT = 1
ORDINARY, DEFAULT, EMPTY, NULL, SENTINEL, BOUNDARY = "ordinary", "default", "empty", "null", "sentinel", "boundary"


class Route(Table):
    speaks: str = ""  # its dialect, by which steps and fields choose it
    counts: str = ""  # the dialect whose prompt tokens it counts
    body: dict[str, Any] = Field(default_factory=dict)
    query: str = ""
    alias_of: str = ""
    steady: bool = False  # the same request always gets the same reply
    public: bool = False  # some build documents that it needs no key
    lets_sleep: bool = False
    off: bool = False
    by: str = ""  # what sends it, if a scenario does not draw it


class RequestField(Table):
    ordinary: tuple[Any, ...] = ()
    default: tuple[Any, ...] = ()
    empty: tuple[Any, ...] = ()
    sentinel: tuple[Any, ...] = ()
    boundary: tuple[Any, ...] = ()
    on: tuple[str, ...] = ("completion", "text", "chat")
    beside: dict[str, Any] = Field(default_factory=dict)  # without which it would do nothing
    neutral: bool = False  # no value of it may change the answer
    samples: bool = False  # it does nothing at temperature 0
    resamples: bool = False  # a seed gives other text with it

    @property
    def values(self) -> list[tuple[str, Any]]:
        """Each with its kind."""
        kinds = (ORDINARY, DEFAULT, EMPTY, SENTINEL, BOUNDARY)
        return [*((kind, value) for kind in kinds for value in getattr(self, kind)), (NULL, None)]


class Flag(Table):
    values: tuple[str | int | float, ...] = ("",)
    on: str = ""  # the scenarios that it can be dealt to; "chosen" is for those that choose it themselves
    field: str = ""
    means: bool = False
    noisy: bool = False  # it rounds coarsely
    resamples: bool = False


class _File(Table):
    routes: dict[str, Route] = Field(default_factory=dict)
    fields: dict[str, RequestField] = Field(default_factory=dict)
    flags: dict[str, Flag] = Field(default_factory=dict)
    elsewhere: dict[str, list[str]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Surface:
    routes: dict[str, Route]
    fields: dict[str, RequestField]
    flags: dict[str, Flag]
    elsewhere: frozenset[str]

    @cached_property
    def field_names(self) -> frozenset[str]:
        return frozenset({*self.fields, *(name for name in self.elsewhere if not name.startswith("-"))})

    def routes_that_speak(self, *dialects: str) -> list[str]:
        return [name for name, route in self.routes.items() if route.speaks in dialects]

    def lacks(self, options: Iterable[list[str]]) -> list[str]:
        """Of options that each come with all their spellings, those that the table has under none."""
        known = {*self.flags, *self.elsewhere}
        return [max(names, key=len) for names in options if known.isdisjoint(names)]


@cache
def surface() -> Surface:
    routes, fields, flags = (
        TomlFile(resources.SURFACE / f"{name}.toml", FORMAT).read(_File) for name in ("routes", "fields", "flags")
    )
    elsewhere = frozenset(name for file in (fields, flags) for names in file.elsewhere.values() for name in names)
    return Surface(routes.routes, fields.fields, flags.flags, elsewhere)
