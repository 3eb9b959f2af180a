"""Finds the one llama-server command in what a user has pasted, with the variables that it would get."""

import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from pinproof.config.shell import Word, commands
from pinproof.config.words import UNSET, Value
from pinproof.errors import BadInput
from pinproof.system.files import read_text, user_path

FLAG = re.compile(r"--?[A-Za-z]")
_PROGRAM = re.compile(r"(.*/)?(llama[-_.]server[\w.-]*|server)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|eval|xargs|.*\.(sh|bash|py)")
_DECLARATIONS = ("export", "env", "readonly", "local")
# None of these can change what the server is given.
_HARMLESS = ("tee", "echo", "printf", "sleep", "wait", "disown", "mkdir", "ulimit", "true", "exit", "trap", "umask")
_DEEPEST = 8


@dataclass(frozen=True)
class Start:
    words: list[Value]  # after the program
    variables: dict[str, Value]
    folder: Path | None
    sourced: tuple[Path, ...]
    sourced_variables: frozenset[str]  # that those files export
    prelude: tuple[str, ...]  # the commands that led to that folder and those files, as the user wrote them


@dataclass(frozen=True)
class _Command:
    """A simple command, taken apart at the server's program or at its first flag."""

    words: list[str]
    assigned: dict[str, Value]
    programs: list[str]  # the words before that point that assign nothing
    arguments: list[Value] | None  # None if it has neither
    names_the_server: bool

    @classmethod
    def of(cls, values: list[Value]) -> "_Command":
        if [each.text for each in values[:2]] == ["declare", "-x"]:
            values = [Value.of("export"), *values[2:]]
        words = [each.text for each in values]
        lead = len(list(itertools.takewhile(lambda word: not FLAG.match(word), words)))
        named = [index for index, word in enumerate(words) if _PROGRAM.fullmatch(word) and not _ASSIGNMENT.match(word)]
        # After a flag, the same word may be a value, as in --alias server.
        start = next((index for index in named if index < lead or (lead and "llama" in words[index])), None)
        before = values[: lead if start is None else start]
        programs = [each.text for each in before if not each.assignment() and each.text not in _DECLARATIONS]
        arguments = values[start + 1 :] if start is not None else values[lead:] or None
        assigned = dict(filter(None, map(Value.assignment, before)))
        return cls(words, assigned, programs, arguments, start is not None)

    @property
    def program(self) -> str:
        return self.programs[0] if self.programs and self.words[0] != "export" else ""


@dataclass
class _Shell:
    source: str
    folder: Path | None
    variables: dict[str, Value] = field(default_factory=lambda: {k: Value.of(v, k) for k, v in os.environ.items()})
    exported: dict[str, int] = field(default_factory=dict)  # with how deep in sourced files that happened
    exports_all: bool = False
    sourced: tuple[Path, ...] = ()
    prelude: tuple[str, ...] = ()
    starts: list[Start] = field(default_factory=list)

    def start(self, words: list[Value], assigned: dict[str, Value]) -> Start:
        environment = {name: self.variables[name] for name in self.exported if name in self.variables}
        from_files = frozenset(name for name, depth in self.exported.items() if depth and name not in assigned)
        return Start(words, environment | assigned, self.folder, self.sourced, from_files, self.prelude)

    def run(self, text: str, depth: int = 0) -> None:
        for typed in commands(text, self.source):
            values = [value for each in typed for value in each.values(self.variables)]
            command = _Command.of(values)
            if command.program in _HARMLESS or not command.words:
                continue
            self._require_readable(command, typed)
            if self._changes_the_shell(command, depth):
                self.prelude += () if depth else (" ".join(each.written for each in values),)
            else:
                self._start_or_assign(command, typed, depth)

    def _require_readable(self, command: _Command, typed: list[Word]) -> None:
        lead = itertools.takewhile(lambda word: not FLAG.match(word), command.words)
        if any(os.path.basename(word) in ("docker", "podman") for word in lead):
            raise BadInput(
                f"{self.source} is a container's command; give the arguments after its image, with your paths"
            )
        if re.match(r"\w+(\+=|=\()|:$", typed[0].typed) or command.program == "declare":
            form = _outline(typed)
            raise BadInput(f"{self.source}: {form} is a form that pinproof does not read; write the flags out")
        if typed[0].is_conditional:
            form = _outline(typed)
            raise BadInput(f"{self.source}: {form} depends on a condition, and nothing is executed; write it out")

    def _changes_the_shell(self, command: _Command, depth: int) -> bool:
        program, words = command.program, command.words
        if program == "cd" and len(words) == 2:
            self.folder = user_path(self._known(words[1]), self.folder)
        elif program in ("source", ".") and len(words) == 2 and depth < _DEEPEST:
            self.sourced += (user_path(self._known(words[1]), self.folder),)
            self.run(read_text(self.sourced[-1]), depth + 1)
        elif program == "set" and "--" not in words:
            switches = [word[0] for word in words if re.fullmatch(r"[-+][a-z]*a[a-z]*", word)]
            self.exports_all = "allexport" in words or (switches[-1] == "-" if switches else self.exports_all)
        elif program == "unset":
            self.variables = {name: value for name, value in self.variables.items() if name not in words}
        else:
            return False
        return True

    def _start_or_assign(self, command: _Command, typed: list[Word], depth: int) -> None:
        assigned = command.assigned
        if depth:
            assigned = {name: Value.of(value.text, name) for name, value in assigned.items()}
        if script := next(filter(self._is_a_script, command.programs), None):
            raise BadInput(f"{self.source} runs {script}, and nothing is executed; give the llama-server line in it")
        if depth and (command.arguments is not None or command.program):
            place = f"{self.sourced[-1].name}:{typed[0].node.start_point.row + 1}"
            raise BadInput(
                f"{self.source}: {place} is a command, not a variable; put quotes around a value with spaces"
            )
        if command.arguments is not None:
            # With no program named, an unset variable before the flags may have held more of them.
            for word in () if command.names_the_server else command.programs:
                self._known(word)
            self.starts.append(self.start(command.arguments, assigned))
        elif command.program:
            raise BadInput(f"{self.source} holds no flag of llama-server in {_outline(typed)}")
        else:
            self.variables |= assigned
            is_export = command.words[0] == "export" or self.exports_all
            names = (*assigned, *map(self._known, command.programs))
            self.exported |= {name: depth for name in names if is_export or "LLAMA_" in name or name in self.exported}

    def _known(self, word: str) -> str:
        if UNSET in word:
            raise BadInput(f"{self.source}: {word.partition(UNSET)[2]} has no value here; write it out")
        return word

    def _is_a_script(self, word: str) -> bool:
        if "/" in word and UNSET not in word and (path := user_path(word, self.folder)).is_file():
            with path.open("rb") as program:
                return program.read(2) == b"#!" or path.suffix in (".sh", ".py")
        return bool(_INTERPRETER.fullmatch(os.path.basename(word)))


def _outline(command: list[Word]) -> str:
    """Enough to find a command by. Its values may be keys."""
    first, more = re.subn(r"(?s)(?<==).+", "", command[0].typed)
    return repr(first + ("..." if more else " ..." if command[1:] else ""))


def start_in(text: str, folder: Path | None, source: str) -> Start:
    shell = _Shell(source, folder)
    shell.run(text)
    if len(shell.starts) > 1:
        count = len(shell.starts)
        raise BadInput(f"{source} holds {count} commands with flags; give only the one that starts llama-server")
    start = shell.starts[0] if shell.starts else shell.start([], {})
    if not shell.starts and not start.variables:
        raise BadInput(f"{source} holds no flag")
    return start
