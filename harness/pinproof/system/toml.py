"""TOML files as pydantic models, with the file and line of each mistake."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from pinproof.errors import BadInput
from pinproof.system.files import check_format, read_text, suggestion


class Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _has_no_stray_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError("stray", "{cause}", {"key": key, "cause": cls.stray(key)})
        return given

    @classmethod
    def stray(cls, key: str) -> str:
        return f"unknown key {key!r}; {suggestion(key, cls.model_fields)}"


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text.strip()


def listed(given: Any) -> Any:
    """One value stands for a list of it, and a whole number for its digits."""
    if given == []:
        raise ValueError("must be text in quotes, or a list of texts that is not empty")
    return [str(each) if type(each) is int else each for each in (given if isinstance(given, list) else [given])]


Text = Annotated[str, AfterValidator(_filled)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(listed)]
T = TypeVar("T", bound=BaseModel)


class TomlFile:
    def __init__(self, path: Path | str, newest_format: int, text: str | None = None) -> None:
        self.path = path
        self._text = read_text(Path(path)) if text is None else text
        try:
            self.data = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            place = re.search(r"at line (\d+)", str(error))
            line = int(place[1]) if place else self._text.rstrip("\n").count("\n") + 1
            # A launch line may hold a key, so no text after a quote or a flag is shown.
            shown = re.sub(r"([\"']|(?<!\S)-|(?<=\w)=\S).+", "...", self._text.split("\n")[line - 1].strip())[:80]
            raise BadInput(f"{path}:{line}: not valid TOML: {error}: {shown}") from None
        except (RecursionError, ValueError):
            raise BadInput(f"{path}: a value is nested too deeply or is too long") from None
        check_format(self.data.pop("format", 1), newest_format, self.where("format"))

    def read(self, model: type[T]) -> T:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            first = error.errors()[0]
        place, facts = first["loc"], first.get("ctx", {})
        if first["type"] == "stray":
            raise BadInput(f"{self.where(*place, facts['key'])}: {facts['cause']}")
        cause = "must be given" if first["type"] == "missing" else facts.get("error", first["msg"])
        key = next((part for part in reversed(place) if isinstance(part, str)), "the file")
        raise BadInput(f"{self.where(*place)}: {key} {str(cause).replace('Input should', 'must')}")

    @contextmanager
    def blaming(self, *place: str | int) -> Iterator[None]:
        """Bad input in the block is reported at that place in the file."""
        try:
            yield
        except BadInput as error:
            raise BadInput(f"{self.where(*place)}: {error}") from None

    def lines_of(self, array: str) -> list[int]:
        """The line on which each `[[array]]` table starts."""
        header = re.compile(rf"\s*\[\[\s*{re.escape(array)}\s*\]\]")
        return [number for number, line in enumerate(self._text.split("\n"), 1) if header.match(line)]

    def where(self, *place: str | int) -> str:
        """`file:line` of a path of keys and indexes, as far as it can be followed."""
        lines, at = self._text.split("\n"), 0
        for part, index in zip(place, [*place[1:], None], strict=True):
            if isinstance(part, str) and isinstance(index, int) and index < len(starts := self.lines_of(part)):
                at = starts[index] - 1
            elif isinstance(part, str):
                key = re.compile(rf"(^[\s\[\"']*|[{{,.]\s*){re.escape(part)}[\s\"']*[=\].]")
                at = next((number for number in range(at, len(lines)) if key.search(lines[number])), at)
        return f"{self.path}:{at + 1}"
