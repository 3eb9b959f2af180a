"""What starts llama-server, or may, and could not be read. It passes only while a branch leaves it alone."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.launchers import (
    ENGINE_VARIABLES,
    calls_of,
    settings_of,
    starts_the_server,
    substance,
    variables_of_launch,
    without_pins,
)
from pinproof.system.cache import digest

# A program's own constants are no variables of a deployment.
_SOURCE_CODE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|[ch](pp)?|cc|cs|java|kt|swift|rb|php|dart|lua|vue|svelte|lock)")
_STARTS_OR_GIVES_FLAGS = re.compile(
    r"(?i)subprocess|popen|spawn|\bexec\w*[.(]|system\(|Command::new|Process(Builder|StartInfo|\.start|\()"
    r"""|["'`]--?[a-z][\w-]*["'`=]|["'`] ?--?[a-z][\w-]* [$%{\d]"""
)
_VALUES = re.compile(r"(?i)values|vars|defaults|release|inventory")
_NO_LAUNCHER = re.compile(r"(^|/)pins\.toml$|\.(patch|diff|txt|out|lock)$")
_A_REPORT = re.compile(r'\s*(\{\s*"format": \d|(<\?xml[^>]*>\s*)?<testsuite)')


@dataclass(frozen=True)
class Unread:
    """Two are equal if a branch has not changed what they are made of."""

    file: str
    state: str
    cause: str = field(compare=False)
    uses: frozenset[str] = field(default=frozenset(), compare=False)  # variables that other files may set
    is_sure: bool = field(default=False, compare=False)  # a deployment beyond doubt, and no tool or program
    parts: frozenset[str] = field(default=frozenset(), compare=False)  # the files that were read before it failed

    @classmethod
    def of(cls, file: str, cause: str, texts: Iterable[str], is_sure: bool = False) -> "Unread":
        text = "\n\n".join(texts)
        return cls(file, digest(substance(text)), cause, variables_of_launch(text), is_sure)

    @classmethod
    def launch(cls, file: str, where: str, text: str) -> "Unread":
        cause = f"{where} seems to start llama-server, in a form that pinproof does not read"
        return cls.of(file, cause, [without_pins(file, text)])


def may_be_rendered(name: str) -> bool:
    """Whether a tool such as Helm could make a manifest from it."""
    return not (_SOURCE_CODE.fullmatch(name) or name.endswith(".md"))


def may_launch(name: str, text: str) -> bool:
    """False for pinproof's own files, and for what is only read by people."""
    return not (_NO_LAUNCHER.search(name) or _A_REPORT.match(text))


def launchers_among(names: Iterable[str], checkout: Checkout) -> Iterator[Unread]:
    """`names` are files that gave no launch line."""
    for name in names:
        text = checkout.text_of(name)
        only_speaks_of_it = _SOURCE_CODE.fullmatch(name) and not _STARTS_OR_GIVES_FLAGS.search(text)
        if not only_speaks_of_it and may_launch(name, text) and starts_the_server(text):
            yield Unread.launch(name, name, text)


def changed_feeders(
    names: Iterable[str],
    then: Checkout,
    now: Checkout,
    variables: Collection[str],
    scripts: Collection[str],
    is_read: bool = False,
) -> Iterator[Unread]:
    """Those of `names` in which a branch has changed one of these variables, or a call of one of these scripts."""
    for name in names:
        # A plain word such as `resources` is a variable only in a file of values.
        own = (each for each in variables if each.isupper() or "_" in each or _VALUES.search(name))
        patterns = [
            *([] if is_read else [ENGINE_VARIABLES]),
            *([] if _SOURCE_CODE.fullmatch(name) else map(re.escape, own)),
        ]
        called = [PurePosixPath(each).name for each in scripts if each != name]
        texts = [side.text_of(name) for side in (then, now)]
        texts = [without_pins(name, text) if name in now.mentioning else text for text in texts]
        old, new = ([*settings_of(patterns, text), *calls_of(called, text)] for text in texts)
        if old != new:
            what = next((each for each in (*new, *old) if each not in old or each not in new), (new or old)[0])[0]
            verb = "calls" if what in called else "sets"
            yield Unread.of(
                name, f"{name} {verb} {what}, and pinproof cannot tell how that reaches llama-server", texts
            )
