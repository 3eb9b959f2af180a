"""The services of a compose file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from pinproof.config.places import Places
from pinproof.config.repository.deployments import variables
from pinproof.config.repository.deployments.dockerfile import read_dockerfile
from pinproof.config.repository.deployments.service import (
    Service,
    as_files,
    assignments,
    listed,
    table,
    texts,
)
from pinproof.config.repository.documents import documents_in
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text, user_path

_FILE = re.compile(r"((?:docker-)?compose)(?:\.([\w-]+))?\.ya?ml")
_DEEPEST = 8


def partners(path: Path) -> tuple[Path | None, Path | None]:
    """The file that this one is laid over, and the one that compose lays over it unasked."""
    if not (found := _FILE.fullmatch(path.name)):
        return None, None
    names = (f"{found[1]}{'' if found[2] else '.override'}.{ending}" for ending in ("yaml", "yml"))
    other = next(filter(Path.is_file, map(path.with_name, names)), None)
    return (other, None) if found[2] else (None, other)


def _document(path: Path, name: str) -> dict[str, Any]:
    return table(next(iter(documents_in(read_text(path), name)), None), name, "the file")


def _laid_over(base: dict[str, Any], top: dict[str, Any], where: str) -> dict[str, Any]:
    merged = base | top
    merged["environment"] = {
        name: value
        for each in (base, top)
        for name, value in assignments(each.get("environment"), where, "environment").items()
    }
    return merged | {key: [*listed(base.get(key)), *listed(top.get(key))] for key in ("volumes", "env_file", "configs")}


class _Project:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.folder = path, name, path.parent
        settings = variables.from_file(file) if (file := self.folder / ".env").is_file() else {}
        self.variables = settings | variables.from_environment()
        self.document = _document(path, name)

    def text(self, value: Any) -> str:
        return variables.interpolated(str(value), self.variables).text

    def definitions(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        below, above = (
            table(_document(each, each.name).get("services"), each.name, "services") if each else {}
            for each in partners(self.path)
        )
        own = table(self.document.get("services"), self.name, "services")
        for name in own | above:
            where, merged = f"{self.name}:{getattr(own.get(name), 'line', 2) - 1}", dict[str, Any]()
            for each in (below, own, above):
                merged = _laid_over(merged, self._extended(each.get(name), own, where), where)
            yield name, where, merged

    def _extended(self, definition: Any, services: dict[str, Any], where: str, depth: int = 0) -> dict[str, Any]:
        if not (parent := table(definition, where, "a service").get("extends")):
            return definition or {}
        parent = parent if isinstance(parent, dict) else {"service": parent}
        if "file" in parent:
            file = user_path(self.text(parent["file"]), self.folder)
            services = table(_document(file, file.name).get("services"), file.name, "services")
        if depth > _DEEPEST or str(parent.get("service")) not in services:
            raise BadInput(f"{where}: the service that it extends cannot be found")
        return _laid_over(self._extended(services[parent["service"]], services, where, depth + 1), definition, where)

    def service(self, name: str, where: str, given: dict[str, Any]) -> Service:
        base = self._built(given.get("build"), where) or Service(
            name, where, Places(self.folder, ()), self.text(given.get("image", ""))
        )
        program, arguments = (self._command(given, key, where) for key in ("entrypoint", "command"))
        found, unread = dict(base.variables), []
        for entry in given["env_file"]:
            entry = entry if isinstance(entry, dict) else {"path": entry}
            if (path := user_path(self.text(entry.get("path")).replace("\0", ""), self.folder)).is_file():
                found |= variables.from_file(path)
            elif entry.get("required") != "false":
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
        )

    def _built(self, build: Any, where: str) -> Service | None:
        build = build if isinstance(build, dict) else build and {"context": build}
        if not build or "\0" in (context := self.text(build.get("context", "."))):
            return None
        path = user_path(self.text(build.get("dockerfile", "Dockerfile")), folder := user_path(context, self.folder))
        given = {key: self.text(value) for key, value in assignments(build.get("args"), where, "args").items() if value}
        return read_dockerfile(path, path.name, folder, given) if path.is_file() else None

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
            about = table(
                table(self.document.get("configs"), self.name, "configs").get(config.get("source", "")),
                self.name,
                "a config",
            )
            name = PurePosixPath(goal := config.get("target", f"/{config.get('source')}")).name
            if "file" in about:
                yield goal, user_path(self.text(about["file"]), self.folder)
            elif "content" in about:
                yield goal, as_files({name: str(about["content"]).replace("$$", "$")}, self.path) / name


def read_compose(path: Path, name: str) -> list[Service]:
    project = _Project(path, name)
    return [project.service(*each) for each in project.definitions()]
