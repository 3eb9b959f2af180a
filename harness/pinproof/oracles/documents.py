"""Comparing JSON documents: by value, with a tolerance for floats, and by shape."""

from collections.abc import Iterator
from typing import Any


def differences(actual: Any, expected: Any, path: str = "$") -> Iterator[tuple[str, Any, Any]]:
    """Each place where two documents differ, with both values, in document order."""
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        for key in expected:
            yield from differences(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(actual, list) and isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
        if len(actual) != len(expected):
            yield f"the length of {path}", len(actual), len(expected)
    elif actual != expected or isinstance(actual, bool) != isinstance(expected, bool):
        yield path, actual, expected


def is_rounding(actual: Any, expected: Any, tolerance: float) -> bool:
    numbers = {type(actual), type(expected)}
    return float in numbers and numbers <= {int, float} and abs(actual - expected) <= tolerance


def shape(value: Any, path: str) -> dict[str, str]:
    """The JSON type at each path. A list's items share one path."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
    found = {path: names.get(type(value), "null")}
    if isinstance(value, dict):
        for key, item in value.items():
            found |= shape(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            found |= shape(item, f"{path}[]")
    return found
