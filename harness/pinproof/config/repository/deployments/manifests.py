"""Kubernetes objects, and the ConfigMaps and Secrets that a repository holds for them."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.deployments import trail
from pinproof.config.repository.deployments.service import table
from pinproof.config.repository.documents import Table, documents_in
from pinproof.errors import BadInput
from pinproof.system.files import read_text

_HOLDS_VALUES = re.compile(r"kind[\"']?: *[\"']?(ConfigMap|Secret)\b")


@dataclass(frozen=True)
class Manifest:
    document: Table
    path: Path
    former_names: tuple[str, ...] = ()  # before an overlay gave it a prefix or a suffix
    inputs: tuple[Path, ...] = ()  # the other files that made it what it is
    former_namespaces: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return str(self.document.get("kind", ""))

    @property
    def metadata(self) -> dict[str, Any]:
        return found if isinstance(found := self.document.get("metadata"), dict) else {}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.former_names, str(self.metadata.get("name", "")))

    @property
    def namespaces(self) -> tuple[str, ...]:
        return (*self.former_namespaces, str(self.metadata.get("namespace") or "default"))


_documents = lru_cache(maxsize=4096)(documents_in)  # overlays share their bases, and never edit them in place


def manifests_in(path: Path, name: str) -> list[Manifest]:
    return [Manifest(each, path) for each in _documents(read_text(path), name) if isinstance(each, Table)]


class Store:
    """The values of ConfigMaps and Secrets. Those among `own` count first, and then the nearest to `path`."""

    def __init__(self, own: Sequence[Manifest], path: Path, checkout: Checkout) -> None:
        self._own, self._path, self._checkout = own, path, checkout
        self.used: list[Manifest] = []

    @cached_property
    def _others(self) -> list[Manifest]:
        names = (name for name in self._checkout.yaml_holding(_HOLDS_VALUES) if not is_secondary(name))
        paths = {*(self._checkout.root / name for name in names), *self._path.parent.glob("*.y*ml")}
        found = []
        for path in sorted(paths, key=lambda each: (-len({*each.parents} & {*self._path.parents}), each)):
            with suppress(BadInput):
                found += manifests_in(path, path.name) if _HOLDS_VALUES.search(read_text(path)) else []
        return found

    def values(self, kind: str, name: object) -> dict[str, str] | None:
        """None if the repository lacks it, or holds it encrypted."""

        def among(manifests: Sequence[Manifest]) -> Manifest | None:
            return next((each for each in manifests if each.kind == kind and name in each.names), None)

        found = among(self._own) or among(self._others)
        if not found or "sops" in found.document:
            return None
        self.used.append(found)
        trail.note(found.path, *found.inputs)
        return values_of(found)


def values_of(manifest: Manifest) -> dict[str, str]:
    data, plain = (
        {key: str(value or "") for key, value in table(manifest.document.get(part), manifest.path.name, part).items()}
        for part in ("data", "stringData")
    )
    if manifest.kind != "Secret":
        return data
    for key, value in data.items():
        with suppress(ValueError):  # bytes that are no text, which no flag can hold
            plain.setdefault(key, base64.b64decode(value).decode())
    return plain
