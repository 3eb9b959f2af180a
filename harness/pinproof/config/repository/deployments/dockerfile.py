"""The program that a Dockerfile's last stage starts."""

import io
import json
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from dockerfile_parse import DockerfileParser

from pinproof.config.places import Places
from pinproof.config.repository.deployments import trail
from pinproof.config.repository.deployments.service import Service
from pinproof.config.repository.deployments.variables import interpolated
from pinproof.config.repository.launchers import variables_used
from pinproof.config.words import Value


def _command(text: str) -> tuple[Value, ...]:
    with suppress(ValueError, RecursionError):
        if isinstance(words := json.loads(text), list):
            return tuple(Value.of(str(word)) for word in words)
    return tuple(map(Value.of, ("sh", "-c", text)))


def _operands(text: str) -> list[str]:
    with suppress(ValueError):
        return list(json.loads(text)) if text.startswith("[") else shlex.split(text)
    return text.split()


def _copied(operands: list[str], context: Path, workdir: str) -> list[tuple[str, Path]]:
    *sources, goal = [each for each in operands if not each.startswith("--")] or [""]
    paths = [] if any(each.startswith("--from") for each in operands) else [context / each for each in sources]
    into_folder = goal.endswith(("/", ".")) or len(paths) > 1
    return [(str(PurePosixPath(workdir, goal, path.name * (into_folder and path.is_file()))), path) for path in paths]


def read_dockerfile(path: Path, name: str, context: Path | None = None, given: dict[str, str] | None = None) -> Service:
    """`given` are the arguments of the build."""
    parser = DockerfileParser(fileobj=io.BytesIO(trail.read(path).encode()))
    service = Service(PurePosixPath(name).parent.name or "server", name, Places(path.parent, ()), built_from=path)
    empty, stages, stage = service, dict[str, Service](), ""
    arguments = {key: Value.of(value) for key, value in (given or {}).items()}
    for step in parser.structure:
        kind, text, places = step["instruction"], step["value"], service.places
        operands = [interpolated(each, {**arguments, **service.variables}) for each in _operands(text)]
        plain = [each.text for each in operands]
        if kind == "FROM" and (plain := [each for each in plain if not each.startswith("--")]):
            stages[stage], stage = service, plain[-1].lower()
            service = stages.get(plain[0].lower()) or replace(empty, image=plain[0], uses=variables_used(text))
        elif kind == "ARG":
            arguments = dict(filter(None, map(Value.assignment, operands))) | arguments
        elif kind == "ENV" and operands:
            pairs = dict(filter(None, map(Value.assignment, operands))) or {plain[0]: Value.of(" ".join(plain[1:]))}
            service = replace(service, variables={**service.variables, **pairs})
        elif kind == "WORKDIR" and plain:
            service = replace(service, places=replace(places, workdir=str(PurePosixPath(places.workdir, plain[0]))))
        elif kind in ("COPY", "ADD"):
            mounts = (*(places.mounts or ()), *_copied(plain, context or path.parent, places.workdir))
            service = replace(service, places=replace(places, mounts=mounts))
        elif kind in ("ENTRYPOINT", "CMD"):
            service = replace(service, origin=f"{name}:{step['startline'] + 1}")
            service = (
                replace(service, program=_command(text))
                if kind == "ENTRYPOINT"
                else replace(service, arguments=_command(text))
            )
    return service
