"""Tells which kind a deployment file is, and reads its launch lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pinproof.config.places import Places
from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.deployments import systemd, trail
from pinproof.config.repository.deployments.compose import read_compose
from pinproof.config.repository.deployments.dockerfile import read_dockerfile
from pinproof.config.repository.deployments.gitops import APPLIES_A_FOLDER, applied_by
from pinproof.config.repository.deployments.kubernetes import Workloads
from pinproof.config.repository.deployments.kustomize import FILE_NAMES, Overlay
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.deployments.llama_swap import read_llama_swap
from pinproof.config.repository.deployments.manifests import Manifest, manifests_in
from pinproof.config.repository.deployments.service import Service
from pinproof.config.repository.deployments.unread import Unread
from pinproof.config.repository.documents import documents_in
from pinproof.config.repository.launchers import starts_the_server
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text

_KINDS = {
    "kustomization": "|".join(map(re.escape, FILE_NAMES)),
    "yaml": r".*\.(ya?ml|json)(\.(j2|tm?pl|gotmpl|template|in))?",
    "preset": r".*\.ini",
    "unit": r".*\.(service|container)",
    "dockerfile": r"(.*\.)?(Docker|Container|docker)file(\..*)?",
    "script": r".*\.(sh|bash)",
}
TEMPLATE = re.compile(
    r"(?m)^[^#\n]*(?<!\$)(\{\{-?\s*(\.Values|\.Release|include|if|range|with|toYaml|end)\b|\{%)|: \{\{|- \{\{"
)
_HOLDS_A_CHAT_TEMPLATE = re.compile(r"add_generation_prompt|\bin messages\b")
_OURS = re.compile(r"(?i)(?<!o)llama|\.gguf|:server-")


def kind_of(name: str) -> str | None:
    if systemd.unit_of(name):
        return "drop-in"
    own = re.sub(r"\.[A-Z]+$", lambda ending: ending.group().lower(), name.rpartition("/")[2])
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, own)), None)


@dataclass
class Reader:
    checkout: Checkout
    is_strict: bool = False  # the user has named the file, so what cannot be read is an error

    def read(self, path: Path) -> Deployed:
        found, name = Deployed(), self.checkout.name_of(path)
        with self._attempt(found, name) as part:
            self._add_file(part, path, name)
        return found

    @contextmanager
    def _attempt(self, found: Deployed, name: str, texts: Callable[[], list[str]] | None = None) -> Iterator[Deployed]:
        """Adds what the body has read, or else why it could not. `texts` are what that is made of."""
        part, checkout = Deployed(), self.checkout
        with trail.followed() as files:
            try:
                yield part
            except BadInput as error:
                if self.is_strict:
                    raise
                names = list(dict.fromkeys([name, *map(checkout.name_of, files)]))
                if any(each in checkout.mentioning for each in names):
                    made_of = texts() if texts else map(checkout.text_of, names)
                    unread = Unread.of(name, str(error), made_of, is_sure=kind_of(name) != "script")
                    found.unread.append(replace(unread, parts=frozenset(names)))
                found.files += part.files
                return
        part.read |= {name, *map(checkout.name_of, files)} if part.lines else set()
        if part.doubts:
            part.unread.append(Unread.launch(name, part.doubts[0][0], "\n".join(text for _, text in part.doubts)))
        found.take(part)

    def _add_file(self, found: Deployed, path: Path, name: str) -> None:
        kind, host = kind_of(name), Service(path.stem, name, Places(path.parent))
        if kind is None:  # such as what `helm template` wrote
            kind = "yaml" if re.search(r"(?m)^(kind|services|models):", read_text(path)) else "script"
        if kind == "yaml":
            self._add_yaml(found, path, name)
        elif kind == "kustomization":
            self._add_overlay(found, path.parent.name, lambda overlay: overlay.build(path), path.parent)
        elif kind == "preset":
            words = map(Value.of, ("llama-server", "--models-preset", str(path)))
            found.add(replace(host, program=tuple(words)))
        elif kind == "unit":
            drop_ins = [self.checkout.root / each for each in self._drop_ins if systemd.extends(each, name)]
            found.files += drop_ins
            for service in systemd.read_units(path, name, drop_ins):
                found.add(service)
        elif kind == "drop-in":
            found.add(systemd.read_drop_ins(path.parent, name))
        elif kind == "dockerfile":
            found.add(read_dockerfile(path, name))
        else:
            found.add_script(host, Value.of(read_text(path)), given=())

    @cached_property
    def _drop_ins(self) -> list[str]:
        names = (name for name in self.checkout.names if name.endswith(".conf") and systemd.unit_of(name))
        return [name for name in names if (self.checkout.root / name).is_file() and not is_secondary(name)]

    def _add_yaml(self, found: Deployed, path: Path, name: str) -> None:
        is_template = TEMPLATE.search(text := read_text(path)) and not _HOLDS_A_CHAT_TEMPLATE.search(text)
        if is_template or (not path.name.lower().endswith((".yaml", ".yml", ".json")) and "{{" in text):
            raise BadInput(
                f"{name} is a template, and must be rendered first; give what comes out with --deployment, "
                "as after `helm template . > rendered.yaml`"
            )
        documents = [each for each in documents_in(text, name) if isinstance(each, dict)]
        first, services = documents[0] if documents else {}, list[Service]()
        if (isinstance(first.get("services"), dict) or isinstance(first.get("include"), list)) and "kind" not in first:
            services, parts = read_compose(path, self.checkout)
            found.files += parts
            found.read |= {name} if any(each.image for each in services) else set()
        elif isinstance(models := first.get("models"), dict) and any("cmd" in str(each) for each in models.values()):
            services = list(read_llama_swap(path, name, Service("", name, Places(path.parent))))
        elif any("kind" in each for each in documents) or re.fullmatch(r"values.*\.ya?ml", path.name):
            self._add_manifests(found, manifests := manifests_in(path, name), "", path.parent)
            for owner in (each for each in manifests if APPLIES_A_FOLDER.match(_flat(each.document, "apiVersion"))):
                with self._attempt(found, name) as part:
                    self._add_overlay(part, owner.names[0], lambda overlay: applied_by(owner, overlay), None)  # noqa: B023
        for service in services:
            found.add(service)

    def _add_overlay(
        self, found: Deployed, label: str, build: Callable[[Overlay], list[Manifest]], home: Path | None
    ) -> None:
        overlay = Overlay(self.checkout)
        try:
            manifests = build(overlay)
        except BadInput:
            trail.note(*overlay.files)
            raise
        found.files += overlay.files
        self._add_manifests(found, manifests, label, home)

    def _add_manifests(self, found: Deployed, manifests: Sequence[Manifest], label: str, home: Path | None) -> None:
        """A line from outside `home` is named after the overlay too, since each overlay makes another of it."""
        ours = [each for each in manifests if _OURS.search(str(each.document))]
        if any(each.kind == "ConfigMap" for each in ours):  # it may hold the script that another runs
            ours = [each for each in manifests if each in ours or "configMap" in str(each.document)]
        used, idle = list[Manifest](), list[Manifest]()
        for manifest in ours:
            name, workloads = self.checkout.name_of(manifest.path), Workloads(manifest, manifests, self.checkout)

            def texts(
                made_of: Sequence[Manifest] = (manifest,), more: Sequence[Manifest] = workloads.store.used
            ) -> Any:
                return [_flat(each.document) for each in (*made_of, *more)]

            with self._attempt(found, name, texts) as part:
                trail.note(*manifest.inputs)
                for service in (services := list(workloads.services())):
                    is_plain = (home and manifest.path.is_relative_to(home)) or label == service.name
                    part.add(service if is_plain else replace(service, name=f"{label}.{service.name}"))
                idle += [] if services else [manifest]
                part.read |= {name} if services else set()
            used += workloads.store.used
        # A file may hold a resource of an unknown kind beside those that were read.
        for manifest in (each for each in idle if each not in used and self.checkout.name_of(each.path) in found.read):
            if starts_the_server(text := _flat(manifest.document)):
                name = self.checkout.name_of(manifest.path)
                found.unread.append(Unread.launch(name, f"{name}:{manifest.document.line}", text))


def _flat(value: Any, key: str = "") -> str:
    """As text, whichever way it was quoted and indented. With `key`, only that entry."""
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_flat(each)}" for name, each in value.items() if key in ("", name))
    return " ".join(map(_flat, value)) if isinstance(value, list) else str(value)
