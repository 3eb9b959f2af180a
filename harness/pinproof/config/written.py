"""Chooses what may be shown of a launch line: the user's own words, less keys and other programs' variables."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pinproof.config.script import FLAG, Start
from pinproof.config.words import CREDENTIAL, UNSET, Value
from pinproof.system.files import user_path
from pinproof.system.outlet import HIDDEN, credentials_in_urls

_ENGINE_VARIABLE = re.compile(r"LLAMA_ARG_\w+|GGML_\w+")
_TUNING_VARIABLE = re.compile(r"(LLAMA|CUDA|HIP|HSA|ROCR|VK|OMP|GOMP|KMP|MKL|OPENBLAS|SYCL|ZES|ONEAPI)_\w+")
_NUMBERS = r"-?\d+(\.\d+)?(e-?\d+)?([,/]\d+(\.\d+)?)*"
_CHOICES = (
    "on|off|auto|all|true|false|enabled|disabled|none|b?f16|f32|i?q[4-8]_(0|1|nl)|mean|cls|last|rank|layer|row|tensor"
    r"|linear|yarn|deepseek(-legacy)?|distribute|isolate|numactl|chatml|(CUDA|Vulkan|ROCm|SYCL)\d"
    r"|draft-(simple|mtp|eagle3)|ngram-(simple|cache|mod|map-k(4v)?)"
)
_PUBLIC = re.compile(f"{_NUMBERS}|({_CHOICES})(,({_CHOICES}))*|")
_SWITCH = re.compile(r"--?[a-z][a-z_-]{0,40}")
_VARIABLE_FOR = {"--api-key": "LLAMA_API_KEY", "--hf-token": "HF_TOKEN", "-hft": "HF_TOKEN"}


@dataclass(frozen=True)
class Written:
    """A line in the user's words, for a shell that starts in `base`."""

    base: Path | None = None
    prelude: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    stand_ins: Mapping[str, str] = field(default_factory=dict)  # for a word or NAME=value: what a reproduction has
    withheld: Mapping[str, str] = field(default_factory=dict, repr=False)  # for the outlet
    credentials: frozenset[str] = field(default=frozenset(), repr=False)  # among them
    is_whole: bool = True  # nothing was filled in or is kept back, so the line's values are its words

    def plus(self, more: "Written") -> "Written":
        return Written(
            self.base,
            self.prelude + more.prelude,
            self.variables + more.variables,
            self.words + more.words,
            {**self.stand_ins, **more.stand_ins},
            {**self.withheld, **more.withheld},
            self.credentials | more.credentials,
            self.is_whole and more.is_whole,
        )

    def text(self, folder: Path | None) -> str:
        """With `folder`, for a shell that starts there."""
        way = os.path.relpath(self.base or ".", folder or ".")
        steps = [*([shlex.join(["cd", way])] if way != "." else []), *self.prelude]
        return "; ".join([*steps, " ".join([*self.variables, "llama-server", *self.words])])


def is_foreign(variable: str) -> bool:
    """Whether it means nothing to the engine."""
    return not (_ENGINE_VARIABLE.fullmatch(variable) or _TUNING_VARIABLE.fullmatch(variable))


def may_be_shown(variable: str, value: str) -> bool:
    """Of a value that came from the environment."""
    return not (is_foreign(variable) or CREDENTIAL.fullmatch(variable)) and bool(_PUBLIC.fullmatch(value))


def credentials_within(text: str) -> dict[str, str]:
    """In a URL, or under a telling name in JSON."""
    members = re.findall(r'"([\w-]+)"\s*:\s*"([^"]+)"', text)
    return credentials_in_urls(text) | {value: HIDDEN for name, value in members if CREDENTIAL.fullmatch(f"_{name}")}


def keys_among(words: Sequence[str]) -> dict[str, str]:
    """For the outlet, of words that may be a launch line whose quotes were forgotten."""
    pairs = [*itertools.pairwise(words), *(word.partition("=")[::2] for word in words)]
    return {
        value: f"${_variable_for(name)}" for name, value in pairs if FLAG.match(name) and CREDENTIAL.fullmatch(name)
    }


def _variable_for(flag: str) -> str:
    flag = flag.replace("_", "-")
    return _VARIABLE_FOR.get(flag) or re.sub(r"\W", "_", flag.lstrip("-")).upper()


class _Chooser:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.stand_ins: dict[str, str] = {}
        self.withheld: dict[str, str] = {}
        self.credentials: set[str] = set()

    def variable(self, name: str, value: Value) -> str:
        is_own = not CREDENTIAL.fullmatch(name) and (
            _ENGINE_VARIABLE.fullmatch(name) or may_be_shown(name, value.text) or not value.is_typed
        )
        if not is_own or credentials_within(_typed_in(value)) or (is_foreign(name) and _typed_in(value)):
            value = Value.of(value.text, name)
        if not (value.is_typed or may_be_shown(name, value.text)):
            self.stand_ins[f"{name}={value.text}"] = f"{name}={self._stand_in(value)}"
            self.credentials |= {value.text} if is_foreign(name) or CREDENTIAL.fullmatch(name) else set()
            self.withheld[f"{name}={value.text}"] = f"{name}=${name}"
        return f"{name}={value.written}"

    def word(self, flag: str, value: Value) -> str:
        """`flag` is the one that it follows, or the start of the word itself."""
        lead = f"{flag}=" if value.text.startswith(f"{flag}=") else ""
        is_key = bool(CREDENTIAL.fullmatch(flag)) and value.text != flag
        typed = _typed_in(value).removeprefix(lead)
        if (is_key and typed) or credentials_within(typed):
            value = Value.of(lead) + Value.of(value.text.removeprefix(lead), _variable_for(flag))
        is_public = not is_key and (_PUBLIC.fullmatch(value.text.removeprefix(lead)) or _SWITCH.fullmatch(value.text))
        if not (value.is_typed or is_public):
            self.stand_ins[value.text] = self._stand_in(value)
            self.withheld |= dict.fromkeys([value.text.partition("=")[2]] if lead else [], f"${_variable_for(flag)}")
        self.credentials |= set(value.text.removeprefix(lead).split(",")) if is_key else set()
        return value.written

    def _stand_in(self, value: Value) -> str:
        """With a plain variable in place of each piece that was filled in."""
        plain = Value()
        for piece in value.pieces:
            name = f"{piece.variable}_WORD_{piece.part}" if piece.part else piece.variable
            plain += Value.of(piece.text, name)
            if name and UNSET not in piece.text:
                self.withheld |= dict.fromkeys(self._forms(piece.text), f"${name}") | credentials_in_urls(piece.text)
        return plain.written

    def _forms(self, text: str) -> Iterator[str]:
        """A server names a file by its whole path or by its last part, and takes a list or JSON apart."""
        parts = re.findall(r'"([^"]+)"(?!\s*:)(?=\s*[,}\]]|\s*$)', text) if "{" in text else re.split("[,:=]", text)
        for part in dict.fromkeys([text, *parts]):
            is_file = bool(part) and os.path.isfile(path := user_path(part, self.folder))
            yield from [part, str(path), path.name, path.stem] if is_file else [part]


def _typed_in(value: Value) -> str:
    """What the line itself says of a value, with any default that an expansion has."""
    own = (each for each in value.pieces if not each.part)
    return "".join(re.sub(r"\$\{?\w+(:?[-=+])?|\}", "", each.typed) if each.typed else each.text for each in own)


def written(start: Start, base: Path | None) -> Written:
    chooser, words, flag = _Chooser(start.folder), list[str](), ""
    assigned = {name: chooser.variable(name, value) for name, value in start.variables.items()}
    for value in start.words:
        flag = value.text.partition("=")[0] if FLAG.match(value.text) and not _awaits_a_key(flag, words) else flag
        words.append(chooser.word(flag, value))
    variables = tuple(text for name, text in assigned.items() if name not in start.sourced_variables)
    is_typed = all(value.is_typed for value in (*start.words, *start.variables.values()))
    is_whole = is_typed and not (chooser.withheld or start.sourced) and "$" not in "".join(start.prelude)
    return Written(
        base,
        start.prelude,
        variables,
        tuple(filter(None, words)),
        chooser.stand_ins,
        chooser.withheld,
        frozenset(chooser.credentials),
        is_whole,
    )


def _awaits_a_key(flag: str, words: list[str]) -> bool:
    """A key may start with a dash."""
    return bool(CREDENTIAL.fullmatch(flag)) and words[-1:] == [flag]
