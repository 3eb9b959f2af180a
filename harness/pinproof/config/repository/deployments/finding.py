"""Finds the deployments of a repository."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pinproof.config.line import LaunchLine
from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.deployments.compose import IS_COMPOSE
from pinproof.config.repository.deployments.gitops import APPLIES_A_FOLDER
from pinproof.config.repository.deployments.kustomize import FILE_NAMES, kustomization_in
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.deployments.reading import TEMPLATE, Reader, kind_of
from pinproof.config.repository.deployments.unread import launchers_among
from pinproof.config.repository.env_files import is_env_file, real_name
from pinproof.config.repository.launchers import starts_the_server
from pinproof.errors import BadInput

_STARTS_US = re.compile(
    r"(?im)^[^#\n]*(llama[-_]server|llama serve|LLAMA_ARG_|llama[._-]?cpp[\w-]*[:@\"']|/llama[._-]?cpp$|llama-swap"
    r"|\.gguf|:server-)"
)
_IN_A_COMMAND = re.compile(
    r"(?im)^\s*(-|image:|command:|cmd:|args:|repository:).*(llama[-_]server|llama.cpp|LLAMA_ARG_)"
)
_KINDS_READ = "compose, Kubernetes, llama-swap, a router's preset, a systemd unit, a Dockerfile or a script"


def read_deployments(paths: Sequence[Path], checkout: Checkout) -> Deployed:
    """The files that the user has named. Each must start a llama-server."""
    found = Deployed()
    for path in paths:
        path = kustomization_in(path) or path
        if path.is_dir():
            part = discover(checkout, path)
            if cause := next((each.cause for each in part.unread if each.is_sure), None):
                raise BadInput(cause)
        else:
            part = _as_overlaid(path, checkout) or Reader(checkout, is_strict=True).read(path)
        if not part.lines:
            raise BadInput(f"{checkout.name_of(path)} starts no llama-server; pinproof reads {_KINDS_READ}")
        found.take(part)
    return _named(found, checkout)


def _as_overlaid(path: Path, checkout: Checkout) -> Deployed | None:
    """A manifest that a kustomization uses never runs as it is written."""
    name = checkout.name_of(path)
    if kind_of(name) != "yaml" or not re.search(r"(?m)^kind:", checkout.text_of(name)):
        return None
    found = _search(checkout, checkout.root)
    if cause := next((each.cause for each in found.unread if each.is_sure and name in each.parts), None):
        raise BadInput(cause)
    lines = [line for line in found.lines if line.origin.startswith(f"{name}:")]
    unread = [each for each in found.unread if each.file == name]
    return Deployed(lines, unread=unread, read=found.read) if lines and path in found.files else None


def in_scope(names: Iterable[str], checkout: Checkout, folder: Path) -> list[str]:
    """Those below `folder`, but for tests, examples and documentation."""
    lead = "" if (below := checkout.name_of(folder.resolve())) == "." else f"{below}/"
    inside = (name for name in sorted(set(names)) if name.startswith(lead) and checkout.is_searched(name))
    return [name for name in inside if not is_secondary(name.removeprefix(lead))]


def env_files_in_scope(names: Iterable[str], checkout: Checkout, folder: Path) -> list[str]:
    """With each example whose real file the repository does not hold."""
    real = {name: real_name(name) for name in names if is_env_file(name)}
    inside = in_scope(real.values(), checkout, folder)
    return sorted(name for name, own in real.items() if own in inside and (own == name or own not in checkout.names))


def _is_likely(name: str, checkout: Checkout) -> bool:
    """Of a file that mentions llama."""
    try:
        text = checkout.read(name)
    except BadInput:
        return not name.endswith((".sh", ".json"))  # reading it says why
    if kind_of(name) == "preset":
        return bool(re.search(r"(?im)^\s*(m|model|hf|hf-repo|LLAMA_ARG_MODEL)\s*=\s*\S*(gguf|\w/\S+:\w)", text))
    if name.endswith(".json"):
        return '"apiVersion"' in text and bool(_STARTS_US.search(text))
    if kind_of(name) == "yaml" and TEMPLATE.search(text):
        return bool(_IN_A_COMMAND.search(text)) and "kind: CustomResourceDefinition" not in text
    if kind_of(name) in ("script", "yaml") and not re.search(r"(?i)llama[-_. ]?(serve|cpp|arg|swap)", text):
        return starts_the_server(text)
    return kind_of(name) in ("unit", "dockerfile") or bool(_STARTS_US.search(text))


def _candidates(checkout: Checkout, folder: Path) -> list[str]:
    """A file that is laid over another, or that uses one, need not mention llama itself."""
    if not checkout.mentioning:
        return []
    own = (name for name in in_scope(checkout.mentioning, checkout, folder) if kind_of(name))
    others = [name for name in checkout.names if name.endswith((*FILE_NAMES, ".service", ".container"))]
    others += [*checkout.yaml_holding(IS_COMPOSE), *checkout.yaml_holding(APPLIES_A_FOLDER)]
    names = in_scope([*(name for name in own if _is_likely(name, checkout)), *others], checkout, folder)
    return [name for name in names if kind_of(name) and (checkout.root / name).is_file() and ".github/" not in name]


def discover(checkout: Checkout, folder: Path) -> Deployed:
    return _named(_search(checkout, folder), checkout)


def _search(checkout: Checkout, folder: Path) -> Deployed:
    reader, found = Reader(checkout), Deployed()
    parts = {name: reader.read(checkout.root / name) for name in _candidates(checkout, folder)}
    # A preset, a script, a manifest or a Dockerfile that another file uses is run as that file runs it.
    uses = {name: {*map(checkout.name_of, _used_by(part))} - {name} for name, part in parts.items()}
    used = {each for name, files in uses.items() for each in files if name not in uses.get(each, ())}
    for part in (part for name, part in parts.items() if name not in used):
        # An image that only offers the program, with no flag, is no deployment.
        part.lines = [line for line in part.lines if line.model or line.settings or line.unread]
        part.others = part.others if part.lines else []
        found.take(part)
    found.read |= {name for name in used if kind_of(name) == "preset"}
    named = {each.file for each in found.unread if each.is_sure or kind_of(each.file) == "script"}
    rest = (name for name in in_scope(checkout.mentioning, checkout, folder) if name not in found.read | named)
    found.unread += launchers_among(rest, checkout)
    return found


def _used_by(part: Deployed) -> list[Path]:
    return [*part.files, *(path for line in part.lines for path in line.files)]


def _named(found: Deployed, checkout: Checkout) -> Deployed:
    """Each line gets a name that can stand in a check's id, and that no other has."""
    lines = list({(line.name, line.image, line): line.at(checkout.real) for line in found.lines}.values())
    counts, taken = Counter(line.name for line in lines), Counter[str]()

    def named(line: LaunchLine) -> LaunchLine:
        file = PurePosixPath(line.origin.rpartition(":")[0] or line.origin)
        stem = re.sub(r"^(docker-)?compose\.", "", file.stem)
        name = line.name if counts[line.name] == 1 else f"{file.parent.name}.{stem}.{line.name}"
        taken[name := re.sub(r"[^\w.]+", "_", name, flags=re.ASCII).strip("._") or "server"] += 1
        return replace(line, name=name if taken[name] == 1 else f"{name}.{taken[name]}")

    found.lines = list(map(named, lines))
    return found
