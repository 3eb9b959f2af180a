"""The services of a compose file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

from pinproof.config.places import Places
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments import trail, variables
from pinproof.config.repository.deployments.dockerfile import read_dockerfile
from pinproof.config.repository.deployments.service import Service, as_files, assignments, listed, table, texts
from pinproof.config.repository.documents import Replacement, documents_in
from pinproof.config.repository.env_files import or_its_example
from pinproof.config.repository.launchers import variables_used
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import user_path

IS_COMPOSE = re.compile(r"""(?m)^["']?(services["']?:\s*(#.*\s+)*[^\s-]|include["']?:)""")
_DEFAULTS = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_BASES = (*_DEFAULTS, *(name.replace(".y", ".base.y") for name in _DEFAULTS))
_VARIANT = re.compile(r"(docker-)?compose\.[\w-]+\.ya?ml")
_LISTS = ("volumes", "env_file", "configs")
_KEYS = (*_LISTS, "image", "build", "extends", "entrypoint", "command", "environment", "working_dir")
_DEEPEST = 8


@dataclass(frozen=True)
class Build:
    service: str
    folder: Path  # of its project
    dockerfile: Path
    context: Path
    arguments: dict[str, str | None]  # as they are written


def _document(path: Path, name: str) -> dict[str, Any]:
    return table(next(iter(documents_in(trail.read(path), name)), None), name, "the file")


def _variables_in(path: Path) -> dict[str, Value]:
    return variables.from_file(file, as_compose=True) if (file := or_its_example(path)).is_file() else {}


def _require_spelling(service: dict[str, Any], where: str) -> None:
    for key in (str(key) for key in service if key not in _KEYS and not str(key).startswith("x-")):
        if meant := get_close_matches(key.lower(), _KEYS, 1, 0.8):
            raise BadInput(f"{where}: compose has no key {key}; did you mean {meant[0]}?")


def _laid_over(base: dict[str, Any], top: dict[str, Any], where: str) -> dict[str, Any]:
    base = {key: value for key, value in base.items() if not isinstance(top.get(key), Replacement)}
    top = {key: value[0] if isinstance(value, Replacement) else value for key, value in top.items()}
    builds = [{"context": each} if isinstance(each, str) else each for each in (base.get("build"), top.get("build"))]
    merged = base | top | {"environment": _joined("environment", [base, top], where)}
    if builds := [table(each, where, "build") for each in builds if each]:
        merged["build"] = builds[0] | builds[-1] | {"args": _joined("args", builds, where)}
    return merged | {key: [*listed(base.get(key)), *listed(top.get(key))] for key in _LISTS}


def _joined(key: str, layers: Sequence[dict[str, Any]], where: str) -> dict[str, str | None]:
    found = dict[str, str | None]()
    for given in (each.get(key) for each in layers):
        if isinstance(given, dict):
            given = {name: value[0] if isinstance(value, Replacement) else value for name, value in given.items()}
        found |= assignments(given[0] if isinstance(given, Replacement) else given, where, key)
    return found


class _Project:
    def __init__(
        self, files: Sequence[Path], checkout: Checkout, outer: "_Project | None" = None, **given: Any
    ) -> None:
        """Each of `files` is laid over those before it. `given` is the entry by which `outer` includes them."""
        self.path, self.name, self._checkout = files[0], checkout.name_of(files[0]), checkout
        self.folder = given.get("folder") or self.path.parent
        self._depth: int = outer._depth + 1 if outer else 0
        if self._depth > _DEEPEST:
            raise BadInput(f"{self.name}: its files include each other without end")
        settings = given.get("settings") or [self.folder / ".env"]
        self.variables = {name: value for file in settings for name, value in _variables_in(file).items()}
        self.variables |= outer.variables if outer else variables.from_environment()
        self._documents = {checkout.name_of(file): _document(file, checkout.name_of(file)) for file in files}
        self.included: list[Path] = []

    def text(self, value: Any) -> str:
        return variables.interpolated(str(value), self.variables).text

    def definitions(self) -> "dict[str, tuple[_Project, dict[str, str], dict[str, Any]]]":
        """For each service, the project that its paths start from, its place in each file, and what they say."""
        found: dict[str, tuple[_Project, dict[str, str], dict[str, Any]]] = {}
        for file, document in self._documents.items():
            for inner in filter(None, map(self._included, listed(document.get("include")))):
                found |= inner.definitions()
                self.included += inner.included
            services = table(document.get("services"), file, "services")
            for name, given in services.items():
                where = f"{file}:{getattr(given, 'line', 2) - 1}"
                project, places, below = found.get(name, (self, {}, {}))
                merged = _laid_over(below, self._extended(given, services, where), where)
                found[name] = project, places | {file: where}, merged
        return found

    def _included(self, entry: Any) -> "_Project | None":
        entry = entry if isinstance(entry, dict) else {"path": entry}
        files, settings, folders = (
            [
                user_path(self.text(each).replace("\0", ""), self.folder)
                for each in texts(entry.get(key), self.name, key)
            ]
            for key in ("path", "env_file", "project_directory")
        )
        if not (files and all(map(Path.is_file, files))):  # it lies in another repository
            return None
        self.included += files
        return _Project(files, self._checkout, self, settings=settings, folder=next(iter(folders), None))

    def _extended(self, definition: Any, services: dict[str, Any], where: str, depth: int = 0) -> dict[str, Any]:
        _require_spelling(definition := table(definition, where, "a service"), where)
        if not (parent := definition.get("extends")):
            return dict(definition)
        parent = parent if isinstance(parent, dict) else {"service": parent}
        if "file" in parent:
            file = user_path(self.text(parent["file"]), self.folder)
            services = table(_document(file, file.name).get("services"), file.name, "services")
        if depth > _DEEPEST or str(parent.get("service")) not in services:
            raise BadInput(f"{where}: the service that it extends cannot be found")
        return _laid_over(self._extended(services[parent["service"]], services, where, depth + 1), definition, where)

    def service(self, name: str, where: str, given: dict[str, Any]) -> Service:
        base = self._built(self.build(name, given)) or Service(
            name, where, Places(self.folder, ()), self.text(given.get("image", ""))
        )
        program, arguments = (self._command(given, key, where) for key in ("entrypoint", "command"))
        found, unread = dict(base.variables), []
        for entry in given["env_file"]:
            entry = entry if isinstance(entry, dict) else {"path": entry}
            found |= _variables_in(path := user_path(self.text(entry.get("path")).replace("\0", ""), self.folder))
            if not path.is_file() and entry.get("required") != "false":
                unread.append(f"its env_file {path.name}")
        for key, value in given["environment"].items():
            if value is not None or key in self.variables:
                found[key] = self.variables[key] if value is None else variables.interpolated(value, self.variables)
        mounts = (*(base.places.mounts or ()), *self._mounts(given))
        return Service(
            name,
            where,
            replace(base.places, mounts=mounts, workdir=self.text(given.get("working_dir", base.places.workdir))),
            base.image,
            base.program if program is None else program,
            arguments or (base.arguments if program is None else ()),
            found,
            tuple(unread),
            base.built_from,
            base.uses | variables_used(str([given.get(key) for key in ("image", "build", "entrypoint", "command")])),
        )

    def build(self, name: str, given: dict[str, Any]) -> Build | None:
        if not (build := given.get("build")) or "\0" in (context := self.text(build.get("context", "."))):
            return None
        folder = user_path(context, self.folder)
        path = user_path(self.text(build.get("dockerfile", "Dockerfile")).replace("\0", ""), folder)
        return Build(name, self.folder, path, folder, build["args"]) if path.is_file() else None

    def _built(self, build: Build | None) -> Service | None:
        if not build:
            return None
        given = {key: self.text(f"${{{key}:-}}" if text is None else text) for key, text in build.arguments.items()}
        given = {key: text for key, text in given.items() if text}
        return read_dockerfile(build.dockerfile, build.dockerfile.name, build.context, given)

    def _command(self, given: dict[str, Any], key: str, where: str) -> tuple[Value, ...] | None:
        if isinstance(command := given.get(key), str):
            return tuple(variables.words(command, self.variables, where))
        words = (variables.interpolated(each, self.variables) for each in texts(command, where, key))
        return None if command is None else tuple(words)

    def _mounts(self, given: dict[str, Any]) -> Iterator[tuple[str, Path]]:
        for volume in given["volumes"]:
            parts = [volume.get("source", ""), volume.get("target", "")] if isinstance(volume, dict) else [volume]
            source, goal, *_ = [*":".join(map(self.text, parts)).split(":"), ""]
            if goal and source.startswith((".", "/", "~")) and "\0" not in source:
                yield goal, user_path(source, self.folder)
        for config in given["configs"]:
            config = config if isinstance(config, dict) else {"source": config}
            tables = (table(each.get("configs"), file, "configs") for file, each in self._documents.items())
            configs = {key: value for each in tables for key, value in each.items()}
            about = table(configs.get(config.get("source", "")), self.name, "a config")
            name = PurePosixPath(goal := config.get("target", f"/{config.get('source')}")).name
            if "file" in about:
                yield goal, user_path(self.text(about["file"]), self.folder)
            elif "content" in about:
                yield goal, as_files({name: str(about["content"]).replace("$$", "$")}, self.path) / name


def _defined_in(files: Sequence[Path], checkout: Checkout) -> dict[str, bool]:
    """For each service, whether it can start with these files alone."""
    with trail.followed():
        found = _Project(files, checkout).definitions()
    return {
        name: bool(given.get("image") or given.get("build", {}).get("context")) for name, (*_, given) in found.items()
    }


def _layers(path: Path, checkout: Checkout) -> list[Path]:
    """The files that compose is given together with this one, in their order."""
    if path.name in _DEFAULTS:
        settings = _variables_in(path.with_name(".env"))
        named = [user_path(each, path.parent) for each in re.split("[:;]", settings.get("COMPOSE_FILE", Value()).text)]
        if path in named and all(map(Path.is_file, named)):
            return named
        overrides = (path.with_suffix(f".override{ending}") for ending in (".yaml", ".yml"))
        return [path, *[*filter(Path.is_file, overrides)][:1]]
    own = _defined_in([path], checkout)
    wanted = {name for name, is_whole in own.items() if not is_whole or _VARIANT.fullmatch(path.name)}
    folders = [each for each in path.parents if each.is_relative_to(checkout.root)] or [path.parent]
    bases = [folder / name for folder in (folders[:1] if all(own.values()) else folders) for name in _BASES]
    if not all(own.values()):
        others = (checkout.root / name for name in checkout.yaml_holding(IS_COMPOSE))
        bases += sorted((each for each in others if each.parent in folders), key=lambda each: -len(each.parts))
    for base in (each for each in bases if wanted and each != path and each.is_file()):
        with suppress(BadInput):
            if any(map(_defined_in([base], checkout).get, wanted)):
                return [base, path]
    return [path]


def _definitions(path: Path, checkout: Checkout) -> tuple[list[tuple[_Project, str, str, dict[str, Any]]], list[Path]]:
    """A file that is laid over another answers only for the services that it names."""
    project, own = _Project(files := _layers(path, checkout), checkout), checkout.name_of(path)
    found = [
        (owner, name, places.get(own, next(iter(places.values()))), given)
        for name, (owner, places, given) in project.definitions().items()
        if path == files[0] or own in places
    ]
    return found, [*(files[1:] if path == files[0] else []), *project.included]


def read_compose(path: Path, checkout: Checkout) -> tuple[list[Service], list[Path]]:
    """With the files that are only a part of this one."""
    found, parts = _definitions(path, checkout)
    return [project.service(name, where, given) for project, name, where, given in found], parts


def builds_in(path: Path, checkout: Checkout) -> list[Build]:
    builds = (project.build(name, given) for project, name, _, given in _definitions(path, checkout)[0])
    return [each for each in builds if each and each.arguments]
