"""Whether replies fit the types of the official `openai` and `anthropic` clients."""

import importlib
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError

from pinproof.checks.chat.sdk import preload

# By dialect: the module, the type of a plain reply, and that of an event.
_TYPES = {
    "chat": ("openai.types.chat", "ChatCompletion", "ChatCompletionChunk"),
    "text": ("openai.types", "Completion", ""),
    "responses": ("openai.types.responses", "Response", "ResponseStreamEvent"),
    "messages": ("anthropic.types", "Message", "RawMessageStreamEvent"),
}


@cache
def _type(dialect: str, stream: bool, event: str) -> type[BaseModel] | None:
    module, *names = _TYPES.get(dialect, ("", "", ""))
    if not names[stream]:
        return None
    preload(module)
    found = getattr(importlib.import_module(module), names[stream])
    if isinstance(found, type):
        return found
    members = typing.get_args(typing.get_args(found)[0])
    return next((each for each in members if typing.get_args(each.model_fields["type"].annotation) == (event,)), None)


def misfits(dialect: str, stream: bool, documents: list[Any]) -> Iterator[str]:
    """The outermost fields that are missing or of another type. Inside a union, pydantic blames every member."""
    for document in filter(None, documents):
        event = document.get("type", "") if stream else ""
        try:
            if model := _type(dialect, stream, event):
                model.model_validate(document)
        except ValidationError as error:
            for each in error.errors():
                place = [part for part in each["loc"] if isinstance(part, str)]
                if not any(part[0].isupper() or "[" in part for part in place):
                    yield f"{event or 'reply'} {'lacks' if each['type'] == 'missing' else 'mistypes'} {'.'.join(place)}"
