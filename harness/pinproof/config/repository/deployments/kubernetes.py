"""The containers of Kubernetes manifests, and of a Helm release's values that spell one out in the same keys."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pinproof.config.places import Places
from pinproof.config.repository.deployments import variables
from pinproof.config.repository.deployments.service import Service, as_files, filled, listed, table, texts
from pinproof.config.repository.documents import Table, documents_in, tables_in
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text

_REFERENCE = r"\$\((\w+)\)"
_OUR_IMAGE = re.compile(r"(?i)llama[._-]?cpp|llama-swap")
_MOST_NEIGHBOURS = 200


def _image(value: Any) -> str:
    if isinstance(value, dict):
        name = "/".join(str(value[key]) for key in ("registry", "repository") if value.get(key))
        return f"{name}:{value.get('tag', '')}"
    return str(value or "")


class _Manifests:
    def __init__(self, path: Path, name: str, others: Sequence[Path]) -> None:
        self.path, self.name, self._others = path, name, others
        self.documents = [each for each in documents_in(read_text(path), name) if isinstance(each, Table)]

    @cached_property
    def _config_maps(self) -> dict[str, dict[str, str]]:
        """By name. Those of this file count first, then those of its folder."""
        found: dict[str, dict[str, str]] = {}
        for path in dict.fromkeys(
            [self.path, *sorted(self.path.parent.glob("*.y*ml"))[:_MOST_NEIGHBOURS], *self._others]
        ):
            with suppress(BadInput):
                text = read_text(path)
                for each in tables_in(documents_in(text, path.name)) if re.search("[cC]onfigMap", text) else ():
                    if each.get("kind") == "ConfigMap" and isinstance(each.get("metadata"), dict) and "data" in each:
                        data = table(each["data"], path.name, "data")
                        found.setdefault(str(each["metadata"].get("name")), {k: str(v or "") for k, v in data.items()})
                    for generator in filter(lambda one: isinstance(one, dict), listed(each.get("configMapGenerator"))):
                        found.setdefault(str(generator.get("name")), _generated(generator, path))
        return found

    def services(self) -> Iterator[Service]:
        for document in self.documents:
            owner = str(table(document.get("metadata"), self.name, "metadata").get("name", self.path.parent.name))
            read = set[int]()
            for pod in tables_in(document):
                containers = pod.get("containers")
                entries = (
                    [{"name": key} | each for key, each in containers.items() if isinstance(each, dict)]
                    if isinstance(containers, dict)
                    else listed(containers)
                )
                originals = list(containers.values()) if isinstance(containers, dict) else entries
                read |= {id(each) for each in tables_in([originals, pod.get("initContainers")])}
                for container, original in zip(entries, originals, strict=False):
                    if isinstance(original, Table):
                        name = owner if len(entries) == 1 else f"{owner}.{container.get('name')}"
                        yield self._service(name, f"{self.name}:{original.line}", container, pod)
            for each in tables_in(document) if document.get("kind") != "CustomResourceDefinition" else ():
                if id(each) not in read and _OUR_IMAGE.search(_image(each.get("image"))):
                    maker = f"The controller of this {document['kind']}" if "kind" in document else "A Helm chart"
                    raise BadInput(
                        f"{self.name}:{each.line} must be rendered first. {maker} makes the container's command, "
                        "so give the manifest that comes out with --deployment"
                    )

    def _service(self, name: str, where: str, container: dict[str, Any], pod: Table) -> Service:
        found, unread = dict[str, Value](), list[str]()
        for source in (table(each, where, "envFrom") for each in listed(container.get("envFrom"))):
            about = table(source.get("configMapRef") or source.get("secretRef"), where, "envFrom")
            data = self._config_maps.get(str(about.get("name"))) if "configMapRef" in source else None
            found |= {source.get("prefix", "") + key: Value.of(value) for key, value in (data or {}).items()}
            if data is None and about.get("optional") != "true":
                unread.append(f"the {'ConfigMap' if 'configMapRef' in source else 'Secret'} {about.get('name')}")
        settings = container.get("env")
        if isinstance(settings, dict):
            settings = [
                {"name": key} | (each if isinstance(each, dict) else {"value": each}) for key, each in settings.items()
            ]
        for entry in (table(each, where, "each entry of env") for each in listed(settings)):
            found[str(entry.get("name"))] = self._value(str(entry.get("name")), entry, found, where)
        program, arguments = (
            tuple(filled(each, _REFERENCE, found) for each in texts(container.get(key), where, key))
            for key in ("command", "args")
        )
        places = Places(
            self.path.parent, tuple(self._mounts(container, pod, where)), str(container.get("workingDir", "/app"))
        )
        return Service(name, where, places, _image(container.get("image")), program, arguments, found, tuple(unread))

    def _value(self, name: str, entry: dict[str, Any], earlier: dict[str, Value], where: str) -> Value:
        if not (source := table(entry.get("valueFrom"), where, "valueFrom")):
            return filled("".join(texts(entry.get("value"), where, name)), _REFERENCE, earlier)
        about = table(source.get("configMapKeyRef"), where, "configMapKeyRef")
        text = self._config_maps.get(str(about.get("name")), {}).get(str(about.get("key")))
        return Value.unknown(f"${name}") if text is None else Value.of(text)

    def _mounts(self, container: dict[str, Any], pod: Table, where: str) -> Iterator[tuple[str, Path]]:
        volumes = {str(each.get("name")): each for each in listed(pod.get("volumes")) if isinstance(each, dict)}
        for mount in (table(each, where, "volumeMounts") for each in listed(container.get("volumeMounts"))):
            volume, goal, part = (
                volumes.get(str(mount.get("name")), {}),
                str(mount.get("mountPath")),
                mount.get("subPath", ""),
            )
            about = table(volume.get("configMap"), where, "configMap")
            if data := self._config_maps.get(str(about.get("name"))):
                items = (table(each, where, "items") for each in listed(about.get("items")))
                renamed = {str(each.get("path")): data.get(str(each.get("key")), "") for each in items}
                yield goal, as_files(renamed or data, self.path) / part
            elif path := table(volume.get("hostPath"), where, "hostPath").get("path"):
                yield goal, Path(path, part)


def _generated(generator: dict[str, Any], path: Path) -> dict[str, str]:
    """A ConfigMap that kustomize makes."""
    data = dict(each.partition("=")[::2] for each in texts(generator.get("literals"), path.name, "literals"))
    for name in texts(generator.get("envs"), path.name, "envs"):
        data |= {key: value.text for key, value in variables.from_file(path.parent / name).items()}
    for key, _, name in (each.rpartition("=") for each in texts(generator.get("files"), path.name, "files")):
        data[key or Path(name).name] = read_text(path.parent / name)
    return data


def read_kubernetes(path: Path, name: str, others: Sequence[Path]) -> list[Service]:
    """`others` are files elsewhere that may hold its ConfigMaps."""
    return list(_Manifests(path, name, others).services())
