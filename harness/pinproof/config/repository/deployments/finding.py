"""Tells which kind a deployment file is, and finds those of a repository."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pinproof.config.line import LaunchLine
from pinproof.config.places import Places
from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.deployments.compose import partners, read_compose
from pinproof.config.repository.deployments.dockerfile import read_dockerfile
from pinproof.config.repository.deployments.kubernetes import read_kubernetes
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.deployments.llama_swap import read_llama_swap
from pinproof.config.repository.deployments.service import Service
from pinproof.config.repository.deployments.systemd import read_unit
from pinproof.config.repository.documents import documents_in
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text

_KINDS = {
    "yaml": r".*\.(ya?ml|json)(\.(j2|tm?pl|gotmpl|template|in))?",
    "preset": r".*\.ini",
    "unit": r".*\.(service|container)",
    "dockerfile": r"(.*\.)?(Docker|Container|docker)file(\..*)?",
    "script": r".*\.(sh|bash)",
}
_STARTS_US = re.compile(
    r"(?im)^[^#\n]*(llama[-_]server|llama serve|LLAMA_ARG_|llama[._-]?cpp[:@\"']|/llama[._-]?cpp$|llama-swap)"
)
_TEMPLATE = re.compile(
    r"(?m)^[^#\n]*(?<!\$)(\{\{-?\s*(\.Values|\.Release|include|if|range|with|toYaml|end)\b|\{%)|: \{\{|- \{\{"
)
_HOLDS_A_CHAT_TEMPLATE = re.compile(r"add_generation_prompt|\bin messages\b")
_IN_A_COMMAND = re.compile(
    r"(?im)^\s*(-|image:|command:|cmd:|args:|repository:).*(llama[-_]server|llama.cpp|LLAMA_ARG_)"
)
_KINDS_READ = "compose, Kubernetes, llama-swap, a router's preset, a systemd unit, a Dockerfile or a script"


def _kind_of(name: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, PurePosixPath(name).name)), None)


def _add_yaml(found: Deployed, path: Path, name: str, checkout: Checkout) -> None:
    is_template = _TEMPLATE.search(text := read_text(path)) and not _HOLDS_A_CHAT_TEMPLATE.search(text)
    if is_template or (not path.name.endswith((".yaml", ".yml", ".json")) and "{{" in text):
        raise BadInput(
            f"{name} is a template, and must be rendered first; give what comes out with --deployment, "
            "as after `helm template . > rendered.yaml`"
        )
    documents = [each for each in documents_in(text, name) if isinstance(each, dict)]
    first = documents[0] if documents else {}
    if isinstance(first.get("services"), dict) and "kind" not in first:
        found.files += filter(None, [partners(path)[1]])
        services = read_compose(path, name)
    elif isinstance(models := first.get("models"), dict) and any("cmd" in (each or "") for each in models.values()):
        services = list(read_llama_swap(path, name, Service("", name, Places(path.parent))))
    elif any("kind" in each for each in documents) or re.fullmatch(r"values.*\.ya?ml", path.name):
        others = [checkout.root / each for each in checkout.mentioning if each.endswith((".yaml", ".yml"))]
        services = read_kubernetes(path, name, others)
    else:
        services = []
    for service in services:
        found.add(service)


def _add_file(found: Deployed, path: Path, checkout: Checkout) -> None:
    kind = _kind_of(name := checkout.name_of(path))
    host = Service(path.stem, name, Places(path.parent))
    if kind is None:  # such as what `helm template` wrote
        kind = "yaml" if re.search(r"(?m)^(kind|services|models):", read_text(path)) else "script"
    if kind == "yaml":
        _add_yaml(found, path, name, checkout)
    elif kind == "preset":
        words = map(Value.of, ("llama-server", "--models-preset", str(path)))
        found.add(replace(host, program=tuple(words)))
    elif kind == "unit":
        found.add(read_unit(path, name))
    elif kind == "dockerfile":
        found.add(read_dockerfile(path, name))
    else:
        found.add_script(host, Value.of(read_text(path)), given=())


def read_deployments(paths: Sequence[Path], checkout: Checkout) -> Deployed:
    """The files that the user has named. Each must start a llama-server."""
    found = Deployed()
    for path in paths:
        before = len(found.lines)
        if path.is_dir():
            inside = discover(checkout, path)
            found.lines += inside.lines
            if inside.unreadable:
                raise BadInput(inside.unreadable[0])
        else:
            _add_file(found, path, checkout)
        if len(found.lines) == before:
            raise BadInput(f"{checkout.name_of(path)} starts no llama-server; pinproof reads {_KINDS_READ}")
    return _named(found, checkout)


def _is_likely(name: str, checkout: Checkout) -> bool:
    try:
        text = read_text(checkout.root / name)
    except BadInput:
        return not name.endswith((".sh", ".json"))  # reading it says why
    if name.endswith(".ini"):
        return bool(re.search(r"(?im)^\s*(m|model|hf|hf-repo|LLAMA_ARG_MODEL)\s*=\s*\S*(gguf|\w/\S+:\w)", text))
    if name.endswith(".json"):
        return '"apiVersion"' in text and bool(_STARTS_US.search(text))
    if _kind_of(name) == "yaml" and _TEMPLATE.search(text):
        return bool(_IN_A_COMMAND.search(text)) and "kind: CustomResourceDefinition" not in text
    has_partner = any(each and checkout.name_of(each) in checkout.mentioning for each in partners(checkout.root / name))
    return bool(
        _STARTS_US.search(text) or has_partner or (re.search(r"(?m)^\s+(build|extends):", text) and "compose" in name)
    )


def discover(checkout: Checkout, folder: Path) -> Deployed:
    """Those below `folder`, but for tests and examples."""
    below = checkout.name_of(folder.resolve())
    composed = (name for name in checkout.names if re.search(r"compose[\w.-]*\.ya?ml$", name))
    names = {name for name in (*checkout.mentioning, *composed) if _kind_of(name) and not name.startswith(".github/")}
    names = {
        name
        for name in names
        if PurePosixPath(name).is_relative_to(below) and not is_secondary(str(PurePosixPath(name).relative_to(below)))
    }
    parts = {}
    for name in sorted(name for name in names if (checkout.root / name).is_file() and _is_likely(name, checkout)):
        parts[name] = part = Deployed()
        try:
            _add_file(part, checkout.root / name, checkout)
        except BadInput as error:
            part.lines = []
            is_tool = _kind_of(name) == "script" and name not in checkout.changed
            is_ours = _kind_of(name) == "preset" or name in checkout.mentioning
            (part.passed_over if is_tool else part.unreadable).extend([str(error)] * is_ours)
    # A preset, a script or a Dockerfile that another file uses is run as that file runs it.
    used = {
        checkout.name_of(path)
        for name, part in parts.items()
        for path in _used_by(part)
        if checkout.name_of(path) != name
    }
    found = Deployed()
    for part in (part for name, part in parts.items() if name not in used):
        # An image that only offers the program, with no flag, is no deployment.
        found.lines += [line for line in part.lines if line.model or line.settings or line.unread]
        found.others += part.others if part.lines else []
        found.unreadable += part.unreadable
        found.passed_over += part.passed_over
    return _named(found, checkout)


def _used_by(part: Deployed) -> list[Path]:
    return [*part.files, *(path for line in part.lines for path in line.files)]


def _named(found: Deployed, checkout: Checkout) -> Deployed:
    """Each line gets a name that can stand in a check's id, and that no other has."""
    lines = list({(line.name, line): line.at(checkout.real) for line in found.lines}.values())
    counts, taken = Counter(line.name for line in lines), Counter[str]()

    def named(line: LaunchLine) -> LaunchLine:
        file = PurePosixPath(line.origin.rpartition(":")[0] or line.origin)
        name = line.name if counts[line.name] == 1 else f"{file.parent.name}.{file.stem}.{line.name}"
        taken[name := re.sub(r"[^\w.]+", "_", name, flags=re.ASCII).strip("._") or "server"] += 1
        return replace(line, name=name if taken[name] == 1 else f"{name}.{taken[name]}")

    found.lines = list(map(named, lines))
    return found
