"""YAML as deployment tools read it: each value is text, so `on` and `0.70` stay as they were typed."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import yaml

from pinproof.errors import BadInput

_DEEPEST = 1000


class Table(dict[str, Any]):
    line = 0


class Replacement(list[Any]):
    """Holds a value that compose's !override or !reset puts in place of an earlier file's."""


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in kinds if each[0].endswith((":merge", ":null"))]
        for first, kinds in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _table(loader: _Loader, node: Any) -> Table:
    table = Table((str(key), value) for key, value in loader.construct_mapping(node, deep=True).items())
    table.line = node.start_mark.line + 1
    return table


def _tagged(loader: _Loader, tag: str, node: Any) -> Any:
    value = node.value
    if not isinstance(node, yaml.ScalarNode):
        value = _table(loader, node) if isinstance(node, yaml.MappingNode) else loader.construct_sequence(node, True)
    return Replacement([value if tag == "override" else None]) if tag in ("override", "reset") else value


_Loader.add_constructor("tag:yaml.org,2002:map", _table)
_Loader.add_multi_constructor("!", _tagged)


def _as_yaml(text: str) -> str:
    """JSON may be indented with tabs. The parser is in C, and would overflow its stack on deep nesting."""
    steps = (-1 if mark in "]}" else 1 for mark in re.findall(r"[\[\]{}]", text))
    if max(itertools.accumulate(steps), default=0) > _DEEPEST or re.search(rf"([-?] +){{{_DEEPEST}}}", text):
        raise RecursionError
    return text.replace("\t", " ") if re.match(r'\s*[\[{]\s*["\[{]', text) else text


def documents_in(text: str, name: str) -> list[Any]:
    try:
        return [each for each in yaml.load_all(_as_yaml(text), _Loader) if each]
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", "") or "an odd character"
        raise BadInput(f"{name}:{mark.line + 1 if mark else 1}: not valid YAML: {cause}") from None
    except RecursionError:
        raise BadInput(f"{name}: a value is nested too deeply") from None


def tables_in(value: Any, seen: set[int] | None = None) -> Iterator[Table]:
    """At any depth. What an alias repeats comes once."""
    seen = set() if seen is None else seen
    if isinstance(value, Table | list) and id(value) not in seen:
        seen.add(id(value))
        yield from [value] if isinstance(value, Table) else []
        for each in value.values() if isinstance(value, Table) else value:
            yield from tables_in(each, seen)


Scalars = dict[str, yaml.ScalarNode]


def scalars_in(text: str) -> Iterator[tuple[tuple[str, ...], Scalars]]:
    """For each mapping, the keys that lead to it and its plain values, which know their place in the text."""
    seen = set[int]()

    def walk(node: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Scalars]]:
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            yield keys, {str(key.value): value for key, value in node.value if isinstance(value, yaml.ScalarNode)}
            for key, value in node.value:
                yield from walk(value, (*keys, str(key.value)))
        elif isinstance(node, yaml.SequenceNode):
            for each in node.value:
                yield from walk(each, keys)

    for document in nodes_in(text):
        yield from walk(document, ())


def nodes_in(text: str) -> list[Any]:
    return list(yaml.compose_all(_as_yaml(text), _Loader))
