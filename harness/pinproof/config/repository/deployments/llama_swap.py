"""The models of a llama-swap configuration."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pinproof.config.repository.deployments import trail, variables
from pinproof.config.repository.deployments.service import Service, assignments, filled, table
from pinproof.config.repository.documents import documents_in
from pinproof.config.words import Value
from pinproof.errors import BadInput
from pinproof.system.files import MAX_FILE_BYTES

_MACRO, _DEEPEST = re.compile(r"\$\{([\w-]+)\}"), 16


def _expanded(text: str, macros: dict[str, str], where: str) -> str:
    """A macro may use others."""
    for _ in range(_DEEPEST):
        text = re.sub(r"(?m)^\s*#.*", "", text)
        if not (used := _MACRO.findall(text)):
            return text
        if unknown := next((name for name in used if name not in macros), None):
            raise BadInput(f"{where}: there is no macro {unknown}")
        if sum(len(macros[name]) for name in used) > MAX_FILE_BYTES:
            break
        text = _MACRO.sub(lambda found: macros[found[1]], text)
    raise BadInput(f"{where}: its macros use each other without end")


def read_llama_swap(path: Path, name: str, host: Service) -> Iterator[Service]:
    """`host` is llama-swap itself, whose variables and files its models share."""
    document = table(next(iter(documents_in(trail.read(path), name)), None), name, "the file")
    environment = variables.from_environment() | dict(host.variables)
    for model, given in table(document.get("models"), name, "models").items():
        given = table(given, where := f"{name}:{getattr(given, 'line', 2) - 1}", model)
        defined = table(document.get("macros"), name, "macros") | table(given.get("macros"), where, "macros")
        macros = {"PORT": "8080", "MODEL_ID": model} | {key: str(value or "") for key, value in defined.items()}

        def value(text: str) -> Value:
            return filled(text.replace("$$", "$$$$"), r"\$\{env\.(\w+)\}", environment)

        command = re.sub(r"(?m)\\[ \t]*$", " ", _expanded(str(given.get("cmd", "")), macros, where))
        try:
            words = tuple(map(value, shlex.split(command)))
        except ValueError as error:
            raise BadInput(f"{where}: the command cannot be read: {str(error).lower()}") from None
        own = {
            key: value(_expanded(text or "", macros, where))
            for key, text in assignments(given.get("env"), where, "env").items()
        }
        yield replace(
            host, name=model, origin=where, program=words[:1], arguments=words[1:], variables={**host.variables, **own}
        )
