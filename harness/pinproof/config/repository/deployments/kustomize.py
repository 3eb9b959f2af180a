"""The manifests that a kustomization comes to. What could change a server and is not applied here is refused."""

import copy
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments import variables
from pinproof.config.repository.deployments.manifests import Manifest, manifests_in, values_of
from pinproof.config.repository.deployments.patches import merged, with_operations
from pinproof.config.repository.deployments.service import listed, table, texts
from pinproof.config.repository.documents import Table, documents_in, tables_in
from pinproof.errors import BadInput
from pinproof.system.files import read_text, user_path

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
_BUILT_IN = re.compile(r"((apps|batch)/)?v1\w*|")
_HARMLESS = re.compile(r"(Label|Annotations|Namespace|Prefix|Suffix|PrefixSuffix|ReplicaCount)Transformer")
_OURS = re.compile(r"(?i)(?<!o)llama|\.gguf")
_DEEPEST = 16


def kustomization_in(folder: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / name for name in FILE_NAMES)), None)


class Overlay:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.files: list[Path] = []  # all that it has read
        self._is_partial = False  # a base lies in another repository

    def build(self, path: Path, given: list[Manifest] | None = None, depth: int = 0) -> list[Manifest]:
        """`given` are the manifests that a component changes."""
        settings = next(iter(self._documents(path)), None)
        return self.apply(table(settings, self.checkout.name_of(path), "the file"), path, given or [], depth)

    def apply(self, settings: dict[str, Any], path: Path, found: list[Manifest], depth: int = 0) -> list[Manifest]:
        where = self.checkout.name_of(path)
        if depth > _DEEPEST:
            raise BadInput(f"{where}: its resources include each other without end")
        for name in (name for key in ("resources", "bases") for name in texts(settings.get(key), where, key)):
            found = [*found, *self._resource(user_path(name, path.parent), depth)]
        for key, kind in _GENERATORS.items():
            for generator in listed(settings.get(key)):
                found = self._generated(found, kind, table(generator, where, key), path)
        for name in texts(settings.get("components"), where, "components"):
            component = kustomization_in(user_path(name, path.parent))
            self._is_partial |= not component
            found = self.build(component, found, depth + 1) if component else found
        for key in ("patchesStrategicMerge", "patches"):
            found = self._patched(found, settings.get(key), path)
        found = [_renamed(each, settings) for each in found]
        found = self._patched(found, settings.get("patchesJson6902"), path)
        for image in listed(settings.get("images")):
            found = [_with_image(each, table(image, where, "each entry of images"), path) for each in found]
        if unapplied := next(self._unapplied(settings, found, path), None):
            raise _render_first(where, f"pinproof does not apply its {unapplied}")
        return found

    def _documents(self, path: Path) -> list[Any]:
        self.files.append(path)
        return documents_in(read_text(path), self.checkout.name_of(path))

    def _resource(self, path: Path, depth: int) -> list[Manifest]:
        if path.is_file():
            self.files.append(path)
            return manifests_in(path, self.checkout.name_of(path))
        if inner := kustomization_in(path):
            return self.build(inner, None, depth + 1)
        self._is_partial |= not path.is_dir()
        # Flux and Argo CD take every manifest of a plain folder.
        entries = sorted(path.iterdir()) if path.is_dir() and depth < _DEEPEST else []
        wanted = (each for each in entries if each.suffix in (".yaml", ".yml") or each.is_dir())
        return [one for each in wanted if not each.name.startswith(".") for one in self._resource(each, depth + 1)]

    def _generated(self, found: list[Manifest], kind: str, generator: dict[str, Any], path: Path) -> list[Manifest]:
        name, where = str(generator.get("name")), self.checkout.name_of(path)
        earlier = next((each for each in found if each.kind == kind and name in each.names), None)
        earlier = earlier if generator.get("behavior") in ("merge", "replace") else None
        data = values_of(earlier) if earlier and generator.get("behavior") == "merge" else {}
        lists = [
            user_path(each, path.parent) for key in ("env", "envs") for each in texts(generator.get(key), where, key)
        ]
        pairs = (each.rpartition("=") for each in texts(generator.get("files"), where, "files"))
        files = {key or Path(file).name: user_path(file, path.parent) for key, _, file in pairs}
        self.files += (inputs := [*lists, *files.values()])
        rest = [each for each in found if each is not earlier]
        if not all(map(Path.is_file, inputs)):  # such as a file of secrets that git ignores
            return rest
        data |= {key: value.text for file in lists for key, value in variables.from_file(file).items()}
        for key, _, value in (each.partition("=") for each in texts(generator.get("literals"), where, "literals")):
            data[key] = re.sub(r"""(?s)^(["'])(.*)\1$""", r"\2", value)
        data |= {key: read_text(file) for key, file in files.items()}
        document = Table({"kind": kind, "metadata": {"name": name}, "stringData" if kind == "Secret" else "data": data})
        if earlier:
            return [*rest, Manifest(document, path, earlier.names, (earlier.path, *earlier.inputs, *inputs))]
        return [*rest, Manifest(document, path, inputs=tuple(inputs))]

    def _patched(self, found: list[Manifest], entries: Any, path: Path) -> list[Manifest]:
        for entry in listed(entries):
            entry = entry if isinstance(entry, dict) else {"patch" if ": " in str(entry) else "path": entry}
            source = user_path(str(entry["path"]), path.parent) if entry.get("path") else path
            where = self.checkout.name_of(source)
            patches = self._documents(source) if entry.get("path") else documents_in(str(entry.get("patch", "")), where)
            for patch in patches:
                own = Manifest(Table(patch if isinstance(patch, dict) else {}), source)
                target = table(entry.get("target"), where, "target") or _identity(own)
                chosen = [_is_selected(each, target, where) for each in found]
                if not any(chosen) and self._is_partial and _may_be_for_us(f"{target} {patch}", found):
                    raise _render_first(where, "what it patches is not in this repository")
                changed = (
                    replace(each, document=_with_patch(each, patch, where), inputs=(*each.inputs, path, source))
                    if is_chosen
                    else each
                    for each, is_chosen in zip(found, chosen, strict=True)
                )
                found = [each for each in changed if each.document]
        return found

    def _unapplied(self, settings: dict[str, Any], found: list[Manifest], path: Path) -> Iterator[str]:
        def entries(key: str) -> Iterator[Table]:
            for entry in listed(settings.get(key)):
                name = entry.get("path") if isinstance(entry, dict) else entry
                file = user_path(name, path.parent) if isinstance(name, str) and "\n" not in name else None
                yield from tables_in(self._documents(file) if file and file.is_file() else entry)
                yield from [Table(kind="unknown")] if isinstance(entry, str) and not (file and file.is_file()) else []

        ours = [each for each in found if _OURS.search(str(each.document))]
        # A ConfigMap or a Secret that one of them names.
        ours += [each for each in found if any(repr(each.names[0]) in str(one.document) for one in ours)]
        for target in (each for each in entries("replacements") if "select" in each):
            chosen = table(target["select"], where := self.checkout.name_of(path), "select")
            is_deep = re.search(r"containers|volumes|(?<![a-z])data|stringData", str(target.get("fieldPaths")))
            yield from ["replacements"] if is_deep and any(_is_selected(each, chosen, where) for each in ours) else []
        for each in entries("transformers") if ours else ():
            is_whole = "metadata" in each or each == {"kind": "unknown"}
            yield from ["transformers"] if is_whole and not _HARMLESS.fullmatch(str(each.get("kind"))) else []
        yield from (key for key in ("helmCharts", "generators") if _OURS.search(str(list(entries(key)))))


def _may_be_for_us(patch: str, found: list[Manifest]) -> bool:
    """Of a patch whose target we have not seen."""
    has_server = any(_OURS.search(str(each.document)) and "containers" in str(each.document) for each in found)
    return "containers" in patch and (bool(_OURS.search(patch)) or not has_server)


def _render_first(where: str, cause: str) -> BadInput:
    return BadInput(
        f"{where} must be rendered first, since {cause}; give what comes out with --deployment, "
        "as after `kubectl kustomize FOLDER > rendered.yaml`"
    )


def _identity(patch: Manifest) -> dict[str, str]:
    named = {"kind": patch.kind, "name": patch.names[-1], "namespace": str(patch.metadata.get("namespace", ""))}
    return {key: re.escape(value) for key, value in named.items()} if patch.kind else {"kind": "(?!)"}


def _is_selected(manifest: Manifest, target: dict[str, Any], where: str) -> bool:
    group, _, version = str(manifest.document.get("apiVersion", "")).rpartition("/")
    facts = {"kind": [manifest.kind], "name": list(manifest.names), "group": [group], "version": [version]}
    facts["namespace"] = list(manifest.namespaces)
    try:
        if not all(any(re.fullmatch(str(target.get(key) or ".*"), one) for one in facts[key]) for key in facts):
            return False
    except re.error:
        raise BadInput(f"{where}: a target holds a pattern that is no regular expression") from None
    return all(
        _fits(term, table(manifest.metadata.get(part), where, part), where)
        for key, part in (("labelSelector", "labels"), ("annotationSelector", "annotations"))
        for term in re.findall(r"(?:[^,(]|\([^)]*\))+", str(target.get(key) or ""))
    )


def _fits(term: str, labels: dict[str, Any], where: str) -> bool:
    if not (found := re.fullmatch(r"(!?)([\w./-]+)(?:\s*(!=|==?|notin|in)\s*\(?([^()]*)\)?)?", term.strip())):
        raise BadInput(f"{where}: the selector {term.strip()} cannot be read")
    if not found[3]:
        return (found[2] in labels) != bool(found[1])
    return (labels.get(found[2]) in [*map(str.strip, found[4].split(","))]) != (found[3] in ("!=", "notin"))


def _with_patch(manifest: Manifest, patch: Any, where: str) -> Table:
    """Empty if the patch deletes it."""
    if isinstance(patch, list):
        return with_operations(manifest.document, patch, where)
    if table(patch, where, "a patch").get("$patch") == "delete":
        return Table()
    # With a target, the patch's own kind and name mean nothing.
    patch = {key: value for key, value in patch.items() if key not in ("apiVersion", "kind")}
    about = table(patch.get("metadata"), where, "metadata")
    patch["metadata"] = {key: value for key, value in about.items() if key not in ("name", "namespace")}
    return merged(manifest.document, patch, bool(_BUILT_IN.fullmatch(str(manifest.document.get("apiVersion", "")))))


def _renamed(manifest: Manifest, settings: dict[str, Any]) -> Manifest:
    """What a later patch may select it by."""
    name = f"{settings.get('namePrefix') or ''}{manifest.names[-1]}{settings.get('nameSuffix') or ''}"
    given = [settings.get("commonLabels"), *(each.get("pairs") for each in tables_in(settings.get("labels")))]
    about = {
        "name": name,
        "labels": {key: value for each in given if isinstance(each, dict) for key, value in each.items()},
        "annotations": settings.get("commonAnnotations") or {},
    }
    about |= {"namespace": settings["namespace"]} if settings.get("namespace") else {}
    return replace(
        manifest,
        document=merged(manifest.document, {"metadata": about}, False),
        former_names=tuple(dict.fromkeys(manifest.names)),
        former_namespaces=tuple(dict.fromkeys(manifest.namespaces)),
    )


def _with_image(manifest: Manifest, image: dict[str, Any], path: Path) -> Manifest:
    if str(image.get("name")) not in str(manifest.document):
        return manifest
    document = copy.deepcopy(manifest.document)
    for container in (one for each in tables_in(document) for one in tables_in(each.get("containers"))):
        found = re.fullmatch(r"(.*?)((?::[^:/@]*)?(?:@.*)?)", str(container.get("image", "")))
        if found and found[1] == image.get("name"):
            version = "".join(
                f"{mark}{image[key]}" for mark, key in ((":", "newTag"), ("@", "digest")) if image.get(key)
            )
            container["image"] = f"{image.get('newName') or found[1]}{version or found[2]}"
    return replace(manifest, document=document, inputs=(*manifest.inputs, path))
