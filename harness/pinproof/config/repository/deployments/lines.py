"""From a service to the launch lines of the llama-servers that it starts."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.config.line import LaunchLine, line_of, takes_a_file
from pinproof.config.repository.deployments import trail, variables
from pinproof.config.repository.deployments.docker_run import container_of, runs_a_container
from pinproof.config.repository.deployments.llama_swap import read_llama_swap
from pinproof.config.repository.deployments.service import Service
from pinproof.config.repository.deployments.unread import Unread
from pinproof.config.repository.env_files import with_examples
from pinproof.config.repository.launchers import starts_the_server, variables_of_launch, variables_used
from pinproof.config.script import FLAG, Start
from pinproof.config.shell import commands
from pinproof.config.words import UNSET, Value
from pinproof.config.written import is_foreign
from pinproof.errors import BadInput
from pinproof.system import outlet
from pinproof.system.files import read_text

_SERVER = re.compile(r"llama[-_]server[\w.-]*")
_OUR_IMAGE = re.compile(r"(?i)llama[._-]?(cpp|server)(?![._-]?python)|:server(-\w+)*-b\d{4,6}\b")
_SWAP_IMAGE = re.compile(r"llama-swap|llama-cpp:\w+-swap")
_SHELL = re.compile(r"(ba|da|a|z)?sh")
_WRAPPERS = (
    "exec",
    "nohup",
    "sudo",
    "env",
    "nice",
    "numactl",
    "taskset",
    "stdbuf",
    "tini",
    "chrt",
    "ionice",
    "time",
    "setsid",
)
_ALL_GIVEN = ("$@", '"$@"', '"${@}"', "$*")
_DEEPEST = 6


@dataclass
class Deployed:
    lines: list[LaunchLine] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # the services that are not llama-server
    unread: list[Unread] = field(default_factory=list)
    doubts: list[tuple[str, str]] = field(default_factory=list)  # the place and words of what may be llama-server
    read: set[str] = field(default_factory=set)  # all the files that the lines were made from
    uses: set[str] = field(default_factory=set)  # the variables that they were filled in with
    files: list[Path] = field(default_factory=list)  # that are only a part of another
    left_out: list[str] = field(default_factory=list)

    def take(self, part: "Deployed") -> None:
        self.lines += part.lines
        self.others += part.others
        self.unread += part.unread
        self.files += part.files
        self.read |= part.read
        self.uses |= part.uses

    def add(self, service: Service, depth: int = 0) -> None:
        before, doubts = len(self.lines), len(self.doubts)
        if depth > _DEEPEST:
            raise BadInput(f"{service.origin}: its scripts start each other without end")
        self._follow(service, depth)
        self.files += filter(None, [service.built_from])
        if (len(self.lines), len(self.doubts)) == (before, doubts) and not depth:
            self.others.append(service.name)

    def _follow(self, service: Service, depth: int) -> None:
        words = [*(service.program or _entry_point(service)), *service.arguments]
        names = [os.path.basename(each.text) for each in words]
        if (start := runs_a_container(words)) is not None:
            return self.add(container_of(service, words[start:]), depth + 1)
        if names and _SHELL.fullmatch(names[0]) and re.fullmatch(r"-\w*c\w*", "".join(names[1:2])) and words[2:]:
            return self.add_script(service, words[2], words[4:], depth)
        if names[:1] == ["llama-swap"]:
            return self._add_models_of(service, [each.text for each in words], depth)
        if (start := _server_in(words)) is not None:
            assigned = dict(filter(None, map(Value.assignment, words[:start])))
            self.lines.append(
                line := _line(replace(service, variables={**service.variables, **assigned}), words[start:])
            )
            self.uses |= service.uses | variables_used(" ".join([*line.written.variables, *line.written.words]))
            return None
        script = next((each.text for each in words[:2] if each.text.endswith(".sh") and UNSET not in each.text), None)
        if script and (path := service.places.find(script)) and path.is_file():
            return self._add_script_file(service, path, words[[each.text for each in words].index(script) + 1 :], depth)
        if _OUR_IMAGE.search(service.image) and (script or UNSET in "".join(names[:1])):
            raise BadInput(f"{service.origin}: it runs {names[0].replace(UNSET, '')}, which is not in the repository")
        return self._doubt(service, words, depth)

    def _doubt(self, service: Service, words: list[Value], depth: int) -> None:
        """Such as a program in a variable, behind a wrapper that we do not know, or in an image of another name."""
        settings = {name: value for name, value in service.variables.items() if name.startswith("LLAMA_ARG_")}
        text = " ".join(each.text for each in words)
        is_hidden = words and UNSET in words[0].text and re.match(r"\S*(llama|server|bin)\S* +[-\0]", text, re.I)
        name = "" if depth or service.image else service.name  # a patch names its container, and no image
        # A file of variables may be shared by all services.
        is_set_up = not depth and any(value.is_typed for value in settings.values())
        if is_hidden or is_set_up or starts_the_server(f"{name} {text}".replace(UNSET, "")):
            given = (f"{name}={value.text}" for name, value in settings.items())
            self.doubts.append((service.origin, " ".join([*given, service.image * (not depth), text])))

    def _add_script_file(self, service: Service, path: Path, given: Sequence[Value], depth: int) -> None:
        """One that gives no line does not count as read."""
        before = len(self.lines)
        self.files.append(path)
        try:
            self.add_script(service, Value.of(read_text(path)), given, depth)
        except BadInput:
            trail.note(path)
            raise
        trail.note(*[path] * (len(self.lines) > before))

    def add_script(self, service: Service, script: Value, given: Sequence[Value] | None = None, depth: int = 0) -> None:
        """Each command of a script, with the variables that those before it have set. `given` is "$@"."""
        known, text = dict(service.variables), ""
        for index, piece in enumerate(script.pieces):  # what was filled in must keep its name
            name = piece.variable or f"PINPROOF_{index}"
            known |= {name: Value((piece,))} if piece.typed else {}
            text += f"${{{name}}}" if piece.typed else piece.text
        exported, places, doubts = set(service.variables), service.places, len(self.doubts)
        earlier = len(self.lines)
        known = ({} if service.image else variables.from_environment() | {"PWD": Value.of(".")}) | known
        for typed in commands(text, service.origin):
            words = [
                value
                for each in typed
                for value in (given if given is not None and each.typed in _ALL_GIVEN else each.values(known))
            ]
            first, settings = words[0].text if words else "", dict(filter(None, map(Value.assignment, words)))
            if (
                first in ("source", ".")
                and words[1:]
                and UNSET not in words[1].text
                and (path := next(filter(None, map(places.find, with_examples(words[1].text))), None))
            ):
                settings = _sourced(path)
            elif appended := re.match(r"(\w+)\+=", first):
                settings = {appended[1]: known.get(appended[1], Value()) + words[0].after(appended.end())}
            elif element := re.match(r"(\w+)\[.*\]\+?=", first, re.S):
                settings = {element[1]: Value.unknown(f"${element[1]}")}
            elif first in ("read", "unset", "mapfile", "getopts"):
                settings = {each.text: Value.unknown(f"${each.text}") for each in words[1:] if each.text in known}
                known = {name: value for name, value in known.items() if first != "unset" or name not in settings}
                settings = settings if first != "unset" or typed[0].is_conditional else {}
            elif first == "set" and "--" in (each.text for each in words):
                rest = words[[each.text for each in words].index("--") + 1 :]
                given = [Value.unknown("$@")] if typed[0].is_conditional else rest
                continue
            elif first == "cd" and words[1:] and UNSET not in (folder := words[1].text):
                places = replace(
                    places, folder=places.find(folder) or places.folder, workdir=os.path.join(places.workdir, folder)
                )
                continue
            elif first not in ("export", "readonly", "local", "declare") and len(settings) < len(words):
                if first not in ("echo", "printf"):
                    inherited, before = {name: known[name] for name in exported if name in known}, len(self.lines)
                    command = replace(
                        service,
                        program=tuple(words[:1]),
                        arguments=tuple(words[1:]),
                        variables=inherited,
                        places=places,
                    )
                    self.add(command, depth + 1)
                    if len(self.lines) > before and typed[0].is_conditional:
                        del self.lines[before:]
                        raise BadInput(
                            f"{service.origin}: its llama-server depends on a condition, and nothing is executed"
                        )
                continue
            is_unsure = typed[0].is_conditional
            known |= {name: Value.unknown(f"${name}") if is_unsure else value for name, value in settings.items()}
            exported |= {name for name in settings if first == "export" or "LLAMA_" in name}
        # A variable with no value leaves no trace in a line, and another file may give it one.
        self.uses |= variables_of_launch(text) - known.keys() if len(self.lines) > earlier else set()
        # What is not known of such a command may be set anywhere in the script.
        self.doubts += [(service.origin, script.text)] * any(UNSET in words for _, words in self.doubts[doubts:])

    def _add_models_of(self, service: Service, words: list[str], depth: int) -> None:
        pairs = itertools.pairwise(part for word in words for part in word.split("=", 1))
        named = next((value for flag, value in pairs if flag.lstrip("-") == "config"), "config.yaml")
        if UNSET in named or not (path := service.places.find(named)):
            raise BadInput(
                f"{service.origin}: llama-swap's {named.replace(UNSET, '')} is not mounted from the repository"
            )
        self.files.append(path)
        for model in read_llama_swap(path, path.name, service):
            before = len(self.lines)
            self.add(model, depth + 1)
            self.others += [model.name] * (len(self.lines) == before)


def _sourced(path: Path) -> dict[str, Value]:
    found = variables.from_file(path)
    for typed in commands(read_text(path), path.name):
        names = (re.match(r"(\w+)(\+?)=", each.typed) for each in typed)
        found |= {
            each[1]: Value.unknown(f"${each[1]}") for each in names if each and (each[2] or typed[0].is_conditional)
        }
    return found


def _entry_point(service: Service) -> Iterator[Value]:
    """That of an image of llama.cpp. The one with every tool starts the server when it is given --server."""
    first = "".join(each.text for each in service.arguments[:1])
    if _SWAP_IMAGE.search(service.image):
        yield Value.of("llama-swap")
    elif re.search(r":(\w+-)?(full|light)\b", service.image) and _OUR_IMAGE.search(service.image):
        yield Value.of("tools" if first in ("-s", "--server") else "another")
    elif _OUR_IMAGE.search(service.image) and (not first or first.startswith(("-", UNSET))):
        yield Value.of("llama-server")


def _server_in(words: list[Value]) -> int | None:
    """Where the server's own words start."""
    names = [os.path.basename(each.text) for each in words]
    if names[:2] in (["tools", "-s"], ["tools", "--server"]):
        return 2
    first = next((index for index, each in enumerate(words) if not each.assignment()), len(words))
    is_wrapped = "".join(names[first : first + 1]) in _WRAPPERS
    for index in range(first, len(names) if is_wrapped else min(first + 1, len(names))):
        if _SERVER.fullmatch(names[index]):
            return index + 1
        if names[index : index + 2] == ["llama", "serve"]:
            return index + 2
    return None


def _line(service: Service, words: list[Value]) -> LaunchLine:
    # A container gets many variables that mean nothing to the engine, and their values need not be known.
    kept = {name: value for name, value in service.variables.items() if not is_foreign(name) or name == "LLAMA_API_KEY"}
    outlet.withhold(
        {value.text: f"${name}" for name, value in service.variables.items() if name not in kept and not value.is_typed}
    )
    places, flag = service.places, ""

    def located(name: str, value: Value) -> Value:
        if not takes_a_file(name) or UNSET in value.text or (text := places.mapped(value.text)) == value.text:
            return value
        return Value.of(text, next((piece.variable for piece in value.pieces if piece.variable), ""))

    words = [each if FLAG.match(each.text) and (flag := each.text) else located(flag, each) for each in words]
    kept = {name: located(name, value) for name, value in kept.items()}
    line = line_of(Start(words, kept, places.folder, (), frozenset(), ()), places.folder, service.origin)
    return replace(
        line, places=places, name=service.name, origin=service.origin, image=service.image, unread=service.unread
    )
