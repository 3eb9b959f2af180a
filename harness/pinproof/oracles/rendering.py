"""A chat template as Python's Jinja2 renders it for transformers, which is what its model was trained on."""

import copy
import json
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox


class Underivable(Exception):
    """The template does not say how this would be written."""


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks what is trained on, and renders as its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja2's interface

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, default=list, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@cache
def _compiled(source: str) -> jinja2.Template:
    # Unlike transformers' sandbox, this one lets a template append to a list, as Kimi's do.
    environment = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _tojson
    environment.globals |= {"raise_exception": _raise, "strftime_now": lambda form: datetime.now().strftime(form)}
    return environment.from_string(source)


def render(source: str, variables: Mapping[str, Any]) -> str:
    try:
        return _compiled(source).render(copy.deepcopy(variables))
    except Exception as error:  # a template is a program, and can raise anything
        raise Underivable(f"Jinja2 does not render it: {' '.join(str(error).split())[:120]}") from None
