"""What Flux and Argo CD do to a folder of manifests before they apply it."""

import re
from dataclasses import replace
from typing import Any

from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.kustomize import Overlay
from pinproof.config.repository.deployments.manifests import Manifest, Store
from pinproof.config.repository.deployments.service import listed, table, texts
from pinproof.config.repository.documents import Table
from pinproof.system import outlet
from pinproof.system.files import user_path

APPLIES_A_FOLDER = re.compile(r"(?m)^apiVersion: *[\"']?(kustomize\.toolkit\.fluxcd\.io|argoproj\.io)/")
_USE = re.compile(r"\$(\$\{)|\$\{(\w+)(?::?[-=]([^{}]*))?\}")


def applied_by(owner: Manifest, overlay: Overlay) -> list[Manifest]:
    checkout, applied = overlay.checkout, list[Manifest]()
    where = checkout.name_of(owner.path)
    spec = table(owner.document.get("spec"), where, "spec")
    if owner.kind == "Application":
        sources = [table(each, where, "source") for key in ("source", "sources") for each in listed(spec.get(key))]
        sources = [{"path": each.get("path")} | table(each.get("kustomize"), where, "kustomize") for each in sources]
    else:
        sources = [spec] if owner.kind == "Kustomization" else []
    for source in (each for each in sources if each.get("path")):
        folder = user_path(str(source["path"]).lstrip("/"), checkout.root)
        if not folder.is_dir() or (folder / "Chart.yaml").exists():
            continue
        settings = {key: source.get(key) for key in ("patches", "patchesJson6902", "namePrefix", "nameSuffix")}
        settings |= {
            "resources": [str(folder)],
            "namespace": source.get("targetNamespace") or source.get("namespace"),
            "components": [
                str(user_path(each, folder)) for each in texts(source.get("components"), where, "components")
            ],
            "images": list(map(_image, listed(source.get("images")))),
        }
        found = overlay.apply(settings, owner.path, [])
        if after := table(source.get("postBuild"), where, "postBuild"):
            found = _substituted(found, after, owner, checkout)
        applied += found
    return applied


def _image(entry: Any) -> Any:
    """Argo CD writes NAME=NEW:TAG."""
    if not (isinstance(entry, str) and (found := re.fullmatch(r"(?:(.*)=)?(.*?)(?::([^:/@]*))?(?:@(.*))?", entry))):
        return entry
    return {"name": found[1] or found[2], "newName": found[2], "newTag": found[3], "digest": found[4]}


def _substituted(found: list[Manifest], after: dict[str, Any], owner: Manifest, checkout: Checkout) -> list[Manifest]:
    store, values, where = Store([], owner.path, checkout), dict[str, str](), checkout.name_of(owner.path)
    for source in (table(each, where, "substituteFrom") for each in listed(after.get("substituteFrom"))):
        values |= (given := store.values(str(source.get("kind")), source.get("name")) or {})
        if source.get("kind") == "Secret":
            outlet.withhold({text: f"${name}" for name, text in given.items()})
    values |= {name: str(text or "") for name, text in table(after.get("substitute"), where, "substitute").items()}
    inputs = (owner.path, *(each.path for each in store.used))

    def filled(value: Any) -> Any:
        if isinstance(value, str):
            return _USE.sub(lambda use: use[1] or values.get(use[2]) or use[3] or values.get(use[2], use[0]), value)
        if isinstance(value, dict):
            result = Table((key, filled(each)) for key, each in value.items())
            result.line = getattr(value, "line", 0)
            return result
        return list(map(filled, value)) if isinstance(value, list) else value

    return [
        each
        if "'kustomize.toolkit.fluxcd.io/substitute': 'disabled'" in str(each.metadata)
        else replace(each, document=filled(each.document), inputs=(*each.inputs, *inputs))
        for each in found
    ]
