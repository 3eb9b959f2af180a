"""The containers of Kubernetes manifests, and of a Helm release's values that spell one out in the same keys."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pinproof.config.places import Places
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.manifests import Manifest, Store
from pinproof.config.repository.deployments.service import Service, as_files, filled, listed, table, texts
from pinproof.config.repository.documents import Table, tables_in
from pinproof.config.repository.launchers import variables_used
from pinproof.config.words import Value
from pinproof.errors import BadInput

_REFERENCE = r"\$\((\w+)\)"
_OUR_IMAGE = re.compile(r"(?i)llama[._-]?cpp|llama-swap")
_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}


def _image(value: Any) -> str:
    if isinstance(value, dict):
        name = "/".join(str(value[key]) for key in ("registry", "repository") if value.get(key))
        return f"{name}:{value.get('tag', '')}"
    return str(value or "")


class Workloads:
    def __init__(self, manifest: Manifest, others: Sequence[Manifest], checkout: Checkout) -> None:
        """`others` are applied together with it."""
        self.path, self.name, self._document = manifest.path, checkout.name_of(manifest.path), manifest.document
        self.store, self._owner = Store(others, self.path, checkout), manifest.names[0] or Path(self.name).parent.name

    def services(self) -> Iterator[Service]:
        document, read = self._document, set[int]()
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
                    name = self._owner if len(entries) == 1 else f"{self._owner}.{container.get('name')}"
                    yield self._service(name, f"{self.name}:{original.line}", container, pod)
        for each in tables_in(document) if document.get("kind") != "CustomResourceDefinition" else ():
            if id(each) not in read and _OUR_IMAGE.search(_image(each.get("image"))):
                maker = f"The controller of this {document['kind']}" if "kind" in document else "A Helm chart"
                raise BadInput(
                    f"{self.name}:{each.line} must be rendered first. {maker} makes the container's command, "
                    "so give the manifest that comes out with --deployment"
                )

    def _variables_of(self, kind: str, name: object) -> dict[str, Value] | None:
        """What a Secret holds keeps its name, and so never leaves the run."""
        if (data := self.store.values(kind, name)) is None:
            return None
        return {key: Value.of(text, re.sub(r"\W", "_", key) * (kind == "Secret")) for key, text in data.items()}

    def _service(self, name: str, where: str, container: dict[str, Any], pod: Table) -> Service:
        found, unread = dict[str, Value](), list[str]()
        for source in (table(each, where, "envFrom") for each in listed(container.get("envFrom"))):
            kind = "ConfigMap" if "configMapRef" in source else "Secret"
            about = table(source.get("configMapRef") or source.get("secretRef"), where, "envFrom")
            data = self._variables_of(kind, about.get("name"))
            found |= {source.get("prefix", "") + key: value for key, value in (data or {}).items()}
            if data is None and about.get("optional") != "true":
                unread.append(f"the {kind} {about.get('name')}")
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
        image, uses = (
            _image(container.get("image")),
            variables_used(str([container.get("command"), container.get("args")])),
        )
        return Service(name, where, places, image, program, arguments, found, tuple(unread), uses=uses)

    def _value(self, name: str, entry: dict[str, Any], earlier: dict[str, Value], where: str) -> Value:
        if not (source := table(entry.get("valueFrom"), where, "valueFrom")):
            return filled("".join(texts(entry.get("value"), where, name)), _REFERENCE, earlier)
        key = next((key for key in _KINDS if f"{key}KeyRef" in source), "")
        about = table(source.get(f"{key}KeyRef"), where, "valueFrom")
        data = self._variables_of(_KINDS[key], about.get("name")) if key else None
        return (data or {}).get(str(about.get("key")), Value.unknown(f"${name}"))

    def _mounts(self, container: dict[str, Any], pod: Table, where: str) -> Iterator[tuple[str, Path]]:
        volumes = {str(each.get("name")): each for each in listed(pod.get("volumes")) if isinstance(each, dict)}
        for mount in (table(each, where, "volumeMounts") for each in listed(container.get("volumeMounts"))):
            volume, goal, part = (
                volumes.get(str(mount.get("name")), {}),
                str(mount.get("mountPath")),
                mount.get("subPath", ""),
            )
            about = table(volume.get("configMap"), where, "configMap")
            if data := about and self.store.values("ConfigMap", about.get("name")):
                items = (table(each, where, "items") for each in listed(about.get("items")))
                renamed = {str(each.get("path")): data.get(str(each.get("key")), "") for each in items}
                yield goal, as_files(renamed or data, self.path) / part
            elif path := table(volume.get("hostPath"), where, "hostPath").get("path"):
                yield goal, Path(path, part)
