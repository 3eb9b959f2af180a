"""The two kinds of patch that kustomize applies to a manifest."""

import copy
from typing import Any

from pinproof.config.repository.documents import Table
from pinproof.errors import BadInput

# Kubernetes merges these lists entry by entry, and replaces any other.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
}


def merged(base: Any, patch: Any, by_entry: bool, key: str = "") -> Any:
    """A strategic merge. Without `by_entry`, as for a custom resource, each list is replaced."""
    if isinstance(patch, dict):
        result = Table(base if isinstance(base, dict) and patch.get("$patch") != "replace" else {})
        result.line = getattr(base, "line", getattr(patch, "line", 0))
        for name, value in patch.items():
            if value is None or _is_deleted(value):
                result.pop(name, None)
            elif not name.startswith("$"):
                result[name] = merged(result.get(name), value, by_entry, name)
        return result
    if not (by_entry and key in _MERGE_KEYS and isinstance(patch, list) and isinstance(base, list)):
        return copy.deepcopy(patch)
    if {"$patch": "replace"} in patch:
        return [each for each in patch if each != {"$patch": "replace"}]
    old, new = (
        {str(one.get(_MERGE_KEYS[key])): one for one in each if isinstance(one, dict)} for each in (base, patch)
    )
    # kustomize puts the patch's entries first, which decides what $(NAME) can refer to.
    patched = [merged(old.get(name), each, by_entry) for name, each in new.items() if not _is_deleted(each)]
    return [*patched, *(each for name, each in old.items() if name not in new)]


def _is_deleted(value: Any) -> bool:
    return isinstance(value, dict) and value.get("$patch") == "delete"


def with_operations(document: Table, operations: list[Any], where: str) -> Table:
    """RFC 6902."""
    document = copy.deepcopy(document)
    for operation in operations:
        try:
            _apply(document, operation)
        except (LookupError, TypeError, ValueError, AttributeError):
            path = operation.get("path") if isinstance(operation, dict) else "an entry"
            raise BadInput(f"{where}: the patch of {path} does not fit its manifest") from None
    return document


def _apply(document: Table, operation: dict[str, Any]) -> None:
    kind, value = operation["op"], operation.get("value")
    if kind in ("move", "copy"):
        holder, key = _located(document, operation["from"])
        kind, value = "add", holder.pop(key) if kind == "move" else holder[key]
    holder, key = _located(document, operation["path"])
    if kind == "remove":
        del holder[key]
    elif kind == "add" and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(value))
    elif kind in ("add", "replace"):
        holder[key] = copy.deepcopy(value)
    elif kind != "test" or holder[key] != value:
        raise ValueError(kind)


def _located(document: Table, pointer: str) -> tuple[Any, Any]:
    holder: Any = None
    key: Any = None
    for step in pointer.split("/")[1:]:
        holder = document if holder is None else holder[key]
        is_list = isinstance(holder, list)
        key = (len(holder) if step == "-" else int(step)) if is_list else step.replace("~1", "/").replace("~0", "~")
    return holder, key
