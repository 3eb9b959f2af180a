"""Which templates a run covers: ours, the user's, and upstream's."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from pinproof.builds.upstream import upstream_file
from pinproof.config.line import LaunchLine
from pinproof.config.spec import Spec
from pinproof.errors import CannotVerify
from pinproof.models.model import Model
from pinproof.models.own import own_model, read_metadata
from pinproof.models.probes.parrot import BOS_TEXT, EOS_TEXT, MAX_TAGS, Parrot
from pinproof.oracles.dialect import Dialect
from pinproof.system import resources
from pinproof.system.files import read_text

FOLDER = resources.ROOT / "fixtures" / "templates"
# One for each way of writing a call or a thought that is in wide use.
FAMILIES = (
    "Qwen-Qwen2.5-7B-Instruct",
    "Qwen3-Coder",
    "Qwen3.5-4B",
    "MiniMax-M2",
    "GLM-4.7-Flash",
    "deepseek-ai-DeepSeek-V3.1",
    "google-gemma-4-31B-it",
    "meta-llama-Llama-3.1-8B-Instruct",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "openai-gpt-oss-120b",
)
_LONGEST_REPLY = 360  # tokens; every prompt is padded by as many
_ARGUMENTS = re.compile(r"--chat[-_]template[-_]kwargs|LLAMA_(ARG_)?CHAT_TEMPLATE_KWARGS")
_PHRASE = re.compile(r"[A-Za-z][A-Za-z ,]{22,}[a-z]")


@dataclass(frozen=True)
class Template:
    origin: str  # ours, yours or upstream
    name: str
    read: Callable[[], str] = field(compare=False, repr=False)
    named: bool = False  # by --template or on the launch line
    arguments: str = ""  # the launch line's --chat-template-kwargs

    @property
    def flags(self) -> tuple[str, ...]:
        return ("--chat-template-kwargs", self.arguments) if self.arguments else ()

    @property
    def id(self) -> str:
        return f"{self.origin}.{self.name}"

    @property
    def surveyed(self) -> bool:
        """What a build does with it is recorded and compared, but no build is held to it."""
        return self.origin == "upstream" and self.name not in FAMILIES

    @cached_property
    def dialect(self) -> Dialect:
        return Dialect(self.read(), BOS_TEXT, EOS_TEXT, json.loads(self.arguments or "{}"))

    @cached_property
    def parrot(self) -> Parrot:
        dialect = self.dialect
        phrases = sorted(set(_PHRASE.findall(dialect.source)), key=lambda phrase: (-len(phrase), phrase))[:200]
        distance = len(dialect.after_question.encode()) + _LONGEST_REPLY
        return Parrot(dialect.source, dialect.tags[:MAX_TAGS], tuple(phrases), distance)

    @cached_property
    def model(self) -> Model:
        return self.parrot.model(self.id)


@cache
def ours(name: str) -> Template:
    return Template("ours", name, partial(read_text, FOLDER / f"{name}.jinja"))


@cache
def upstream(name: str) -> Template:
    return Template("upstream", name, lambda: read_text(upstream_file(f"{name}.jinja")))


@cache
def shipped(thorough: bool) -> tuple[Template, ...]:
    names = list(FAMILIES)
    if thorough:
        try:
            names += sorted({path.stem for path in upstream_file("").glob("*.jinja")} - set(FAMILIES))
        except CannotVerify:
            names.append("all")  # its checks report why the others are missing
    return (ours("json-calls"), ours("tagged-calls"), *map(upstream, names))


def arguments_of(line: LaunchLine | None) -> str:
    """A line's template arguments, joined as llama-server joins them. Bad ones fail the check that starts the line."""
    joined: dict[str, object] = {}
    for each in line.settings if line else ():
        if _ARGUMENTS.fullmatch(each.name):
            with suppress(ValueError, TypeError):
                joined |= {**json.loads("".join(each.values))}
    return json.dumps(joined) if joined else ""


def of_the_user(spec: Spec) -> tuple[Template, ...]:
    """The files that they have named, and each template in their models."""
    line, arguments = spec.line, arguments_of(spec.line)
    model = spec.model or (line.model if line and line.model_is_here else None)
    loose = tuple(path for path in spec.templates if not any(path in each.templates for each in spec.deployed))
    found = list(yours(loose, own_model(model).path if model else None, arguments))
    for each in (each for each in spec.deployed if each.generates and each.model):
        own = yours(each.templates, None if each.templates else own_model(each.model).path, arguments_of(each))
        found += [replace(one, name=f"{each.name}.{one.name}") for one in own]
    return tuple(found)


@cache
def yours(files: Iterable[Path], model: Path | None, arguments: str = "") -> tuple[Template, ...]:
    """The files, and each template in the model. Names are made distinct without a path."""
    found = [Template("yours", path.stem, partial(read_text, path), named=True) for path in dict.fromkeys(files)]
    for key, value in (read_metadata(model) if model else {}).items():
        if key in ("tokenizer.chat_template", "tokenizer.chat_template.tool_use"):
            found.append(Template("yours", key.replace("tokenizer.chat_template", "model"), partial(str, value)))
    distinct: dict[str, Template] = {}
    for each in found:
        name = re.sub(r"[^\w.-]+", "_", each.name, flags=re.ASCII)
        name += f"-{len(distinct) + 1}" * (name in distinct)
        distinct[name] = replace(each, name=name, arguments=arguments)
    return tuple(distinct.values())
