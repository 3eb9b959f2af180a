"""A scenario: a model, some flags and some steps. And the smaller ones that it can be shrunk to."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pinproof.oracles.surface import DEFAULT, EMPTY, NULL, ORDINARY, SENTINEL, surface


@dataclass(frozen=True)
class Image:
    seed: int


@dataclass(frozen=True)
class ReplyTo:
    step: int


Part = str | Image | ReplyTo


@dataclass(frozen=True)
class Given:
    """A field of a request, with what kind of value the table has given it."""

    name: str
    value: Any
    kind: str = ORDINARY

    @property
    def is_inert(self) -> bool:
        return self.kind in (DEFAULT, EMPTY, NULL)

    @property
    def is_documented(self) -> bool:
        return self.kind in (ORDINARY, DEFAULT, SENTINEL)

    @property
    def word(self) -> str:
        return f"{self.name}={json.dumps(self.value, separators=(',', ':'))}"


@dataclass(frozen=True)
class Request:
    route: str
    parts: tuple[Part, ...] = ()  # of the prompt; for an embedding, each is an input
    fields: tuple[Given, ...] = ()
    stream: bool = False
    seed: int | None = None  # None is greedy
    length: int = 10

    @property
    def dialect(self) -> str:
        return surface().routes[self.route].speaks

    @property
    def has_images(self) -> bool:
        return any(isinstance(part, Image) for part in self.parts)

    @property
    def beside(self) -> dict[str, Any]:
        """The fields without which its own would do nothing. It keeps any value that it gives them itself."""
        entries = (surface().fields[each.name] for each in self.fields if each.name != "lora" and not each.is_inert)
        given = {each.name for each in self.fields}
        return {name: value for entry in entries for name, value in entry.beside.items() if name not in given}

    @property
    def features(self) -> list[str]:
        traits = {"stream": self.stream, "sampled": self.seed is not None, "image": self.has_images}
        route = self.dialect or self.route.partition(" ")[2]
        beside = (f"(with {Given(*pair).word})" for pair in self.beside.items())
        return [route, *(name for name, has in traits.items() if has), *(each.word for each in self.fields), *beside]

    def __str__(self) -> str:
        def shown(part: Part) -> str:
            if isinstance(part, str):
                return repr(part) if len(part) < 24 else f"{len(part)} characters"
            return f"image {part.seed}" if isinstance(part, Image) else f"the reply of step {part.step}"

        prompt = [" + ".join(map(shown, self.parts))] if self.parts else []
        return " ".join([self.route, *(each for each in self.features[1:] if each != "image"), *prompt])

    def smaller(self) -> "Iterator[Request]":
        yield from (replace(self, fields=fields) for fields in _less_one(self.fields))
        yield from [replace(self, stream=False)] * self.stream + [replace(self, seed=None)] * (self.seed is not None)
        fits = all("completion" in surface().fields[each.name].on for each in self.fields if each.name != "lora")
        if fits and self.dialect in ("text", "chat", "responses", "messages") and not self.has_images:
            yield replace(self, route="POST /completion")
        yield from (replace(self, parts=parts) for parts in _less_one(self.parts) if parts)


@dataclass(frozen=True)
class Step:
    """`action` names a method of the player."""

    number: int
    action: str
    requests: tuple[Request, ...] = ()
    detail: str = ""

    @property
    def features(self) -> list[str]:
        words = [self.action, self.detail, *(word for each in self.requests for word in each.features)]
        return list(dict.fromkeys(filter(None, words)))

    def __str__(self) -> str:
        return f"step {self.number}: " + " ".join(
            filter(None, [self.action, self.detail, "; ".join(map(str, self.requests))])
        )

    def smaller(self) -> "Iterator[Step]":
        yield from (replace(self, requests=requests) for requests in _less_one(self.requests) if requests)
        for index, request in enumerate(self.requests):
            for each in request.smaller():
                yield replace(self, requests=(*self.requests[:index], each, *self.requests[index + 1 :]))


@dataclass(frozen=True)
class Scenario:
    model: str
    steps: tuple[Step, ...]
    flags: tuple[tuple[str, str], ...] = ()
    speculation: str = ""
    draft_length: int = 3
    projector: str = ""
    serves: str = "text"  # or embeddings, or rerank
    slots: int | None = 1  # None leaves it to the build
    context: int = 1024
    salt: str = ""  # starts each prompt. Rounding does not strike twice under another salt

    @property
    def features(self) -> list[str]:
        setup = [self.model, self.projector and f"+{self.projector}", self.speculation]
        setup += [f"slots={self.slots or 'default'}"] * (self.slots != 1) + [f"context={self.context}"] * (
            self.context != 1024
        )
        return list(filter(None, [*setup, *(f"{name} {value}".strip() for name, value in self.flags)]))

    def __str__(self) -> str:
        return "\n".join([f"on {' '.join(self.features)}", *map(str, self.steps)])

    def up_to(self, number: int) -> "Scenario":
        return replace(self, steps=tuple(step for step in self.steps if step.number <= number))

    def smaller(self) -> "Iterator[Scenario]":
        """Each keeps the last step. The largest cuts come first."""
        *before, last = self.steps
        yield from [replace(self, steps=(last,))] * bool(before[1:]) + [replace(self, flags=())] * bool(self.flags[1:])
        yield from (replace(self, flags=flags) for flags in _less_one(self.flags))
        plain: dict[str, Any] = {"speculation": "", "slots": 1, "context": 1024}
        plain |= {} if any(each.has_images for step in self.steps for each in step.requests) else {"projector": ""}
        plain |= {} if self.projector or self.serves != "text" or self.speculation == "mtp" else {"model": "attention"}
        yield from (replace(self, **{name: value}) for name, value in plain.items() if getattr(self, name) != value)
        yield from (replace(self, steps=(*steps, last)) for steps in _less_one(tuple(before)))
        for index, step in reversed(list(enumerate(self.steps))):
            yield from (
                replace(self, steps=(*self.steps[:index], each, *self.steps[index + 1 :])) for each in step.smaller()
            )


def _less_one(items: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    return (items[:index] + items[index + 1 :] for index in range(len(items)))
