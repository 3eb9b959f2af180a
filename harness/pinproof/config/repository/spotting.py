"""Finds the pins in one file, whatever its language: a version counts if what stands beside it names llama.cpp."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePosixPath

import yaml

from pinproof.builds.pin import Pin
from pinproof.builds.pins import parse_pin
from pinproof.builds.pins.commit import COMMIT, CommitPin
from pinproof.builds.pins.image import ImagePin
from pinproof.config.repository.documents import scalars_in
from pinproof.config.repository.owners import with_owners
from pinproof.config.repository.sites import Form, Site, names_ik
from pinproof.errors import BadInput

Span = tuple[int, int]
_BUILD = r"b\d{4,6}"
_VERSION = re.compile(rf"(?<![\w.+%])(?<!sha256:)({_BUILD}|v\d+\.\d+\.\d+|{COMMIT})(?![\w+]|\.\d|-[0-9a-f]{{4}}-)")
_VARIABLE = r"\$\{\{[^}\n]*\}\}|\$\{[^}\n]*\}|\$\(\w+\)|\$\w+"
_IMAGE_NAME = r"(?:[\w.:-]{1,80}/){0,4}[\w-]{0,40}(?:llama[._-]?cpp|llama-swap)[\w-]{0,40}"
_MIRRORED = r"(?:[\w.:-]{1,80}/){1,4}[\w.-]{1,80}(?=:server(?:-\w+)*-b\d{4,6}\b)"  # under any name, with upstream's tag
_ANY_IMAGE = re.compile(rf"((?:(?:{_VARIABLE})/)?(?:{_IMAGE_NAME}|{_MIRRORED}))(?:[:@](?:{_VARIABLE}|[\w.-])+)+")
_WORD = re.compile(rf"(?:{_VARIABLE}|[\w.:@/-])+")
_HOLDS_A_VERSION = re.compile(r"(?<![a-z])b\d{3}|(?<![a-z])v\d|^\d{4,6}$|[0-9a-f]{40}")
_REPOSITORY = re.compile(r"(?i)(?:([\w-]+)/|\brepo\W{1,6})((?:ik_)?llama\.cpp)(?:\.git)?(?![\w:-]|\.\w)")
_ANY_REPOSITORY = re.compile(r"(?i)(?:github|gitlab)\.com[/:]|\brepo(?:sitory)?\W{1,6}\w|depName=|\buses:")
_RELEASE = re.compile(
    rf"https://[\w./-]{{1,80}}/llama\.cpp/(?:releases/download|releases/tag|archive|tarball)/(?:{_VARIABLE}|[\w./-])+"
)
_ASSIGNMENT = re.compile(
    r"""([A-Za-z_][\w.-]*)["'\]]?(?:\s*:\s*[&\w]+(?=\s*=))?(?:\s*[:?+]?[=:]-?\s*|\s+)["'`]?(?:\$\{\w+:?-)?$"""
)
_NAMES_US = re.compile(
    r"(?i)(?<![a-z])(ik[-_.]?)?llama[-_. ]?(cpp|server|ver|tag|commit|sha|ref|rev|release|build|git)"
)
_NAMES_ANOTHER = re.compile(
    r"(?i)python|(?<![a-z])py\b|binding|convert|sha256|hash|checksum|\.rs|-rs|-sys|(?<![a-z])min"
)
_NAMES_A_REVISION = re.compile(r"(?i)tag|rev|ref|branch|^b$|checkout|commit|hard|origin|version|release|sha\b")
_COMMENT = re.compile(r"^[ \t]*(?:#(?!define)|//|/\*|\*|;|<!--|--[ \t]).*|[ \t](?:#|//)[ \t].*", re.M)
_PACKAGE = re.compile(
    r"""(?i)llama[-_.]cpp[-_.]python(?:\[[\w, ]*\])?"""
    r"""(?:\s*===?\s*|["']?\s*=\s*(?:\{[^}]{0,80}?version\s*=\s*)?["']=*|"\s*version = "|\.git@v)(\d+\.\d+[\w.]*)"""
)
_CONDA = re.compile(r"""(?<![\w/-])llama\.cpp["']?\s*=+\s*["']?=*(\d{4,6})\b""")
_WRAPPERS = r"(ik-llama-cpp-sys|llama-cpp-(?:sys-)?2|llama-cpp-bindings|node-llama-cpp|llama\.rn|LLamaSharp)"
_WRAPPER = re.compile(rf"""(?<![\w-]){_WRAPPERS}(?![\w-])(?:\W{{1,8}}[vV]ersion)?\W{{1,8}}(\d+\.\d+\.\d+)""")
_MANIFESTS = re.compile(r"Cargo\.(toml|lock)|package(-lock)?\.json|(yarn|bun)\.lock|pnpm-lock\.yaml|.*\.(csproj|props)")
_UPSTREAM = ("ggml-org", "ggerganov", "")
_REACH, _LONGEST_LINE, _DEEPEST = 5, 2000, 3
IK_REPOSITORY = "https://github.com/ikawrakow/ik_llama.cpp"


@cache
def sites_in(name: str, text: str, settings: tuple[str, str] | None = None) -> list[Site]:
    """`settings` are the name and text of the .env file beside it, which may hold the value of a variable."""
    return with_owners(Text(name, text, settings and Text(*settings)).sites(), name, text)


def _names_us(key: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)
    return bool(_NAMES_US.search(spaced)) and not _NAMES_ANOTHER.search(spaced)


def _pin(text: str, fork: str = "") -> Pin | None:
    if fork:
        return CommitPin(text, fork=fork) if re.fullmatch(COMMIT, text) else None
    with suppress(BadInput):
        return parse_pin(text)
    return None


class Text:
    def __init__(
        self, name: str, text: str, beside: "Text | None" = None, given: "Mapping[str, tuple[Text, Span]] | None" = None
    ) -> None:
        """`given` says where the arguments of a Dockerfile's build are written."""
        self.name, self._whole, self._beside, self._given = name, text, beside, given or {}
        self.code = _COMMENT.sub(lambda found: " " * len(found.group()), text)
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.value_of = cache(self._value_of)

    def sites(self) -> list[Site]:
        found, taken = list[Site](), set[tuple[str, int]]()
        for spot in (self.structured, self.images, self.releases, self.packages, self.given_versions, self.versions):
            for site in spot():
                places = {(site.file, at) for span in site.spans for at in range(*span)}
                if not places or not places <= taken:
                    found.append(site)
                    taken |= places
        return found

    def _line_of(self, at: int) -> int:
        return bisect_right(self._starts, at)

    def _site(self, key: str, form: Form, text: str, pin: Pin | None, *spans: Span, about: str = "") -> Site:
        line = self._line_of(spans[0][0])
        return Site(self.name, line, key, form, text, pin, spans, names_ik(f"{key} {text} {about}"))

    def _value_of(self, variable: str) -> Span | None:
        name = re.escape(variable)
        named = rf"""(?<![\w$.{{(-]){name}["']?(?:[ \t]*[:?]?[=:][ \t]*|[ \t]+(?=["'\w]))["']?"""
        found = re.search(rf"{named}(?:\$\{{{name}:?-)?((?=[\w$])(?!\$\{{?{name}\b){_WORD.pattern})", self.code)
        return found.span(1) if found else None

    def _definition(self, name: str) -> "tuple[Text, Span] | None":
        places = ((file, file.value_of(name)) for file in (self._beside, self) if file)
        return self._given.get(name) or next(((file, span) for file, span in places if span), None)

    def _filled(self, span: Span, depth: int = 0) -> "tuple[str, Text, list[Span]]":
        """The text with its variables filled in, and where its version is written."""
        homes: list[tuple[Text, Span]] = []

        def value(found: re.Match[str]) -> str:
            name = re.search(r"\w+(?=\s*(?:$|[})]|:?[-=?]))", found.group())
            if name and depth < _DEEPEST and (defined := self._definition(name.group())):
                text, file, spans = defined[0]._filled(defined[1], depth + 1)
                homes.extend((file, each) for each in spans if _HOLDS_A_VERSION.search(text))
                return text[:_LONGEST_LINE]
            default = re.search(r"^\$\{\w+:?-([^}]*)\}$", found.group())
            return default[1] if default else found.group()

        text = re.sub(_VARIABLE, value, self.code[slice(*span)])
        file = homes[-1][0] if homes else self
        return text, file, [each for home, each in dict.fromkeys(homes) if home is file] or [span]

    def _image_words(self) -> Iterator[Span]:
        """The words that are an image, or may be one when their variables are filled in."""
        texts = (each.code for each in (self, self._beside, *(file for file, _ in self._given.values())) if each)
        if not any(re.search(r"/[\w-]{0,40}llama[._-]?(cpp|swap)|:server-", text) for text in texts):
            return
        for line in re.finditer(r"(?m)^.*(?:\$|cpp|swap|:server-).*", self.code):
            words = _WORD.finditer(self.code, *line.span())
            yield from (each.span() for each in words if re.search(r"\$|/.*[:@]", each.group()[:_LONGEST_LINE]))

    def images(self) -> Iterator[Site]:
        for start, end in self._image_words():
            start += len(scheme.group()) if (scheme := re.match(r"(docker|oci)://", self.code[start:end])) else 0
            reference, file, spans = self._filled((start, end))
            if not (found := _ANY_IMAGE.match(reference[:_LONGEST_LINE])):
                continue
            if "$" not in self.code[start:end]:
                spans = [(start, start + found.end())]
            lead, reference = self.code[max(start - 40, 0) : start].rpartition("\n")[2], found.group()
            is_named = "/" in found[1] and not re.search(r"\.git/|hub\.com/|^\.|@(?!sha256:)|^[^@]*:\d+$", reference)
            is_known = re.search(r"^ghcr\.io/|(ggml-org|ggerganov)/|:server(-\w+)*-b\d{4}", reference)
            if is_named and (is_known or re.search("(?i:image)|FROM", lead)):
                pin = ImagePin(reference) if "$" not in reference else None
                yield file._site(_image_key(reference), Form.IMAGE, reference, pin, *spans)

    def releases(self) -> Iterator[Site]:
        for found in _RELEASE.finditer(self.code):
            address, file, spans = self._filled(found.span())
            if version := _VERSION.search(address.partition("/llama.cpp/")[2]):
                fork = self._fork(address.split("/")[3], "llama.cpp")
                is_whole = "$" not in address and "/releases/download/" in address
                pin = (is_whole and _pin(address)) or _pin(version.group(), fork)
                key = re.sub(_VERSION, "", address.rpartition("/")[2]) if is_whole else "release"
                yield file._site(key, Form.RELEASE, address if is_whole else version.group(), pin, *spans)

    def packages(self) -> Iterator[Site]:
        for found in _PACKAGE.finditer(self.code):
            pin = _pin(f"pypi:llama-cpp-python=={found[1]}")
            yield self._site("llama-cpp-python", Form.PACKAGE, found[1], pin, found.span(1))
        for found in _CONDA.finditer(self.code):
            yield self._site("llama.cpp", Form.VERSION, found[1], _pin(found[1]), found.span(1))
        for found in _WRAPPER.finditer(self.code) if _MANIFESTS.fullmatch(PurePosixPath(self.name).name) else ():
            pin = _pin(f"crate:{found[2]}") if names_ik(found[1]) else None
            yield self._site(found[1], Form.PACKAGE if pin else Form.WRAPPER, found[2], pin, found.span(2))

    def structured(self) -> Iterator[Site]:
        """In YAML and JSON, a version's meaning may stand in a key above it or beside it."""
        is_small = len(self._whole) < 200_000 and re.search(
            r"(?i)llama[-_.]?(cpp|server|swap)|server\S*-b\d", self._whole
        )
        if not (is_small and re.search(r"\.(ya?ml|json)$|Pipfile\.lock$", self.name)):
            return
        with suppress(yaml.YAMLError, RecursionError):  # a template, whose lines are searched as any text is
            for keys, scalars in scalars_in(self._whole):
                spans = {key: self._span_of(node) for key, node in scalars.items()}
                yield from self._in_mapping(keys, {key: str(node.value) for key, node in scalars.items()}, spans)

    def _span_of(self, node: yaml.ScalarNode) -> Span:
        first, last = (
            self._starts[min(each.line, len(self._starts) - 1)] + each.column
            for each in (node.start_mark, node.end_mark)
        )
        start = self._whole.find(node.value, first, last)
        return (start, start + len(node.value)) if start >= 0 else (first, last)

    def _in_mapping(self, keys: tuple[str, ...], values: dict[str, str], spans: dict[str, Span]) -> Iterator[Site]:
        name = next((values[key] for key in ("newName", "repository", "name", "image") if key in values), "")
        name = "/".join(filter(None, [values.get("registry"), name]))
        parts = [key for key in ("tag", "newTag", "digest") if values.get(key)]
        reference = name + "".join(("@" if key == "digest" else ":") + values[key] for key in parts)
        is_ours = re.fullmatch(_IMAGE_NAME, name) or re.match(_MIRRORED, reference)
        if parts and is_ours and "$" not in reference and "image" in "".join([*keys, *values]).lower():
            yield self._site(
                _image_key(reference), Form.IMAGE, reference, ImagePin(reference), *map(spans.__getitem__, parts)
            )
        elif keys[-1:] == ("llama-cpp-python",) and (version := values.get("version", "").removeprefix("==")):
            span = spans["version"][1] - len(version), spans["version"][1]
            yield self._site(keys[-1], Form.PACKAGE, version, _pin(f"pypi:llama-cpp-python=={version}"), span)
        elif about := next(filter(_names_us, (*keys[-1:], name)), None):
            for key, value in values.items():
                if re.fullmatch(_BUILD, value) or (_VERSION.fullmatch(value) and _NAMES_A_REVISION.search(key)):
                    yield self._version(key, spans[key], about)

    @cached_property
    def _repositories(self) -> list[tuple[int, str | None]]:
        """Each line that names a repository, with the fork of llama.cpp that it is, or None for another project."""
        found: list[tuple[int, str | None]] = []
        for number, line in enumerate(self._whole.split("\n"), 1):
            is_prose = (
                not self.code[(at := self._starts[number - 1]) : at + len(line)].strip() and "renovate" not in line
            )
            if len(line) > _LONGEST_LINE or is_prose or re.search(r"/(blob|tree|pull|issues|commit)/|git\+", line):
                continue
            if (ours := _REPOSITORY.search(line)) and (ours[1] in _UPSTREAM or _ANY_REPOSITORY.search(line)):
                found.append((number, self._fork(ours[1] or "", ours[2])))
            elif _ANY_REPOSITORY.search(line):
                found.append((number, None))
        return found

    @staticmethod
    def _fork(owner: str, name: str) -> str:
        return IK_REPOSITORY if names_ik(name) else "" if owner in _UPSTREAM else f"https://github.com/{owner}/{name}"

    def _nearest_repository(self, line: int) -> str | None:
        """One above counts before one below, which may start the next entry."""
        near = [each for each in self._repositories if -2 <= line - each[0] <= _REACH]
        return min(near, key=lambda each: (each[0] > line, abs(line - each[0])))[1] if near else None

    def _version(self, key: str, span: Span, about: str = "") -> Site:
        text, near = self.code[slice(*span)], self._nearest_repository(self._line_of(span[0]))
        fork = near or (IK_REPOSITORY if names_ik(f"{key} {about}") else "")
        form = Form.COMMIT if re.fullmatch(COMMIT, text) else Form.VERSION
        return self._site(key, form, text, _pin(text, fork), span, about=fork)

    def given_versions(self) -> Iterator[Site]:
        """An ARG that holds a pin, or that is used to fetch llama.cpp, pins whatever its build gives it."""
        used = " ".join(self._lines_about_us()) if self._given else ""
        for key, (giver, span) in self._given.items():
            declared = re.search(rf"(?mi)^\s*ARG\s.*?\b{re.escape(key)}\b", self.code)
            use = re.search(pattern := rf"\$\{{?{re.escape(key)}\b", used) and re.search(pattern, self.code)
            if declared and (_names_us(key) or (use and _NAMES_A_REVISION.search(key))):
                text, file, spans = giver._filled(span)
                fork = self._nearest_repository(self._line_of((use or declared).start())) or ""
                fork = fork or (IK_REPOSITORY if names_ik(key) else "")
                if _VERSION.fullmatch(text) or re.fullmatch(r"\d{4,6}", text):
                    form = Form.COMMIT if re.fullmatch(COMMIT, text) else Form.VERSION
                    yield file._site(key, form, text, _pin(text, fork), *spans, about=fork)

    def versions(self) -> Iterator[Site]:
        """In a file of its own, under a telling name, beside the repository's address, or where a variable leads."""
        if (only := _VERSION.fullmatch(self.code.strip())) and _names_us(self.name):
            yield self._version("", (start := self.code.index(only.group()), start + only.end()), self.name)
            return
        used = " ".join(self._lines_about_us())
        bare = re.finditer(r"(?<=[\"'= ])\d{4,6}(?=[\"'\s;]|$)", self.code)
        for found in (*_VERSION.finditer(self.code), *bare):
            line, text = self._line_of(found.start()), found.group()
            lead = self.code[max(self._starts[line - 1], found.start() - 200) : found.start()]
            key = assigned[1] if (assigned := _ASSIGNMENT.search(lead)) else ""
            is_used = key and re.search(rf"\$[{{(\s]*(\w+\.)?{re.escape(key)}\b", used)
            is_beside = _NAMES_A_REVISION.search(key) and self._nearest_repository(line) is not None
            if text.isdigit():
                is_ours = key and _NAMES_A_REVISION.search(key) and (_names_us(key) or ("b${" in used and is_used))
            else:
                is_ours = (
                    _names_us(key)
                    or (is_used and _NAMES_A_REVISION.search(key))
                    or (is_beside and not _NAMES_ANOTHER.search(key))
                )
            if key in self._given:
                continue
            if is_ours:
                yield self._version(key, found.span())
            elif re.fullmatch(_BUILD, text) and re.search(r"""(?:[=:"'/-]\s*|^\s*)$""", lead) and "git+" not in lead:
                yield self._site(key, Form.LOOKALIKE, text, _pin(text), found.span())

    def _lines_about_us(self) -> Iterator[str]:
        """Those that fetch llama.cpp, and so use the variable that holds its version."""
        for number, line in enumerate(self.code.split("\n"), 1):
            if "$" in line and re.search(r"(?i)tag|rev|ref|branch|checkout|clone|fetch|reset", line):
                yield from [line] if self._nearest_repository(number) is not None else []


def _image_key(reference: str) -> str:
    """Its kind, such as server-cuda."""
    name, _, tag = reference.partition("@")[0].rpartition("/")[2].partition(":")
    return re.sub(r"-?\b(b[0-9a-f]{3,}|v?\d[\d.]*)\b", "", tag).strip("-") or name
