"""A GGUF's header: its metadata and the list of its tensors, read from any stream and written back.

gguf's own reader needs the whole file, and makes an array of each token's text, at seconds and 100s of MB.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFValueType

from pinproof.errors import BadInput

Shape = tuple[int, ...]  # in ggml's order: the length of a row comes first
_SCALARS = dict(zip([0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12], "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_ALIGNMENT = 32
_MAX_LENGTH = 1 << 26


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Value:
    kind: int
    content: Any
    item_kind: int | None = None  # of an array

    @classmethod
    def of(cls, content: Any) -> "Value":
        """With the types that upstream's converter gives to plain values."""
        if isinstance(content, list):
            return cls(_ARRAY, content, GGUFValueType.get_type(content[0]))
        return cls(GGUFValueType.UINT32 if type(content) is int else GGUFValueType.get_type(content), content)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    kind: int = GGMLQuantizationType.F32

    @property
    def size(self) -> int:
        block, size = GGML_QUANT_SIZES[GGMLQuantizationType(self.kind)]
        return math.prod(self.shape) // block * size


@dataclass
class Header:
    values: dict[str, Value]
    tensors: list[Tensor] = field(default_factory=list)

    def get(self, key: str, default: Any = None) -> Any:
        return self.values[key].content if key in self.values else default

    @property
    def architecture(self) -> str:
        return str(self.get("general.architecture", ""))

    def setting(self, key: str, default: Any = None) -> Any:
        """A value below the architecture's own prefix."""
        return self.get(f"{self.architecture}.{key}", default)

    def encoded(self) -> bytes:
        parts = [b"GGUF", struct.pack("<IQQ", 3, len(self.tensors), len(self.values))]
        for key, value in self.values.items():
            parts += [_encode(_STRING, key), struct.pack("<I", value.kind)]
            if value.item_kind is None:
                parts.append(_encode(value.kind, value.content))
            else:
                parts.append(struct.pack("<IQ", value.item_kind, len(value.content)))
                parts += [_encode(value.item_kind, item) for item in value.content]
        offset = 0
        for tensor in self.tensors:
            rank = len(tensor.shape)
            parts += [
                _encode(_STRING, tensor.name),
                struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, tensor.kind, offset),
            ]
            offset += _padded(tensor.size)
        return b"".join(parts)

    def write(self, path: Path, data: Callable[[Tensor], Iterable[bytes]] | None = None) -> None:
        """Without `data` the tensors are a hole in the file, which is enough for a loader to judge their shapes."""
        with path.open("wb") as stream:
            end = _padded(stream.write(self.encoded()))
            for tensor in self.tensors:
                if data:
                    stream.seek(end)
                    stream.writelines(data(tensor))
                    assert stream.tell() == end + tensor.size, f"{tensor.name} got data of the wrong size"
                end += _padded(tensor.size)
            stream.truncate(end)


def read_file(path: Path, tensors: bool = True) -> Header:
    try:
        with path.open("rb") as stream:
            return read_header(stream, path, tensors)
    except OSError as error:
        raise BadInput(f"cannot read the model {path}: {error.strerror}") from None


def read_header(stream: Stream, source: object, tensors: bool = True) -> Header:
    """Reads no further than the header's end."""
    if stream.read(4) != b"GGUF":
        raise BadInput(f"{source} is not a GGUF file")
    with _parsing(source):
        _, tensor_count, value_count = _unpack(stream, "IQQ")
        values = {_content(stream, _STRING): _value(stream) for _ in range(value_count)}
        return Header(values, [_tensor(stream) for _ in range(tensor_count if tensors else 0)])


@contextmanager
def _parsing(source: object) -> Iterator[None]:
    try:
        yield
    except (struct.error, KeyError, OverflowError, ValueError):
        raise BadInput(f"{source} is damaged or cut off: its GGUF header cannot be read") from None


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def _unpack(stream: Stream, layout: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def _value(stream: Stream) -> Value:
    (kind,) = _unpack(stream, "I")
    if kind != _ARRAY:
        return Value(kind, _content(stream, kind))
    item_kind, count = _unpack(stream, "IQ")
    if count > _MAX_LENGTH:
        raise ValueError
    return Value(kind, [_content(stream, item_kind) for _ in range(count)], item_kind)


def _content(stream: Stream, kind: int) -> Any:
    if kind != _STRING:
        return _unpack(stream, _SCALARS[kind])[0]
    (length,) = struct.unpack("<Q", stream.read(8))
    if length > _MAX_LENGTH or len(text := stream.read(length)) < length:
        raise ValueError
    return text.decode(errors="surrogateescape")


def _tensor(stream: Stream) -> Tensor:
    name, (rank,) = _content(stream, _STRING), _unpack(stream, "I")
    if not 1 <= rank <= 4:
        raise ValueError
    *shape, kind, _ = _unpack(stream, f"{rank}QIQ")
    return Tensor(name, tuple(shape), kind)


def _encode(kind: int, content: Any) -> bytes:
    if kind != _STRING:
        return struct.pack(f"<{_SCALARS[kind]}", content)
    text = content.encode(errors="surrogateescape")
    return struct.pack("<Q", len(text)) + text
