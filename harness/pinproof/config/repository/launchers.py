"""Tells by its text alone whether a file of any language starts llama-server, or sets a variable for it."""

import re
from collections.abc import Collection
from functools import cache

from pinproof.config.repository.sites import Form
from pinproof.config.repository.spotting import sites_in

# Only whole lines: a mark after other words may stand inside a value.
_COMMENT = re.compile(r"(?im)^[ \t]*(#|//|;|::|@?rem\s).*")
_PROGRAM = re.compile(r"(?i)(?<!o)(?<!//)llama([-_.]?(cpp[-_.]?)?server(?!:\d|[-_]?(url|host|port|addr))| serve\b)")
_IMAGE = re.compile(r"(?i)/[\w-]*llama[._-]?(cpp|swap)[\w-]*[:@\s\"']|:server(-\w+)*-b\d{4,6}\b")
_ANOTHER_PROGRAM = re.compile(
    r"(?i)llama[-_](cli|bench|perplexity|imatrix|embedding|completion|run|mtmd)|llama_cpp\.server|llamafile"
    r"|vllm|whisper|kobold|ollama"
)
_OWN_FLAG = re.compile(
    r"(?<![\w-])(-(ngl|hf|fa|np|ct[kv]|ub)|--(ctx[-_]size|(n[-_])?gpu[-_]layers|jinja|flash[-_]attn|hf[-_]repo"
    r"|cache[-_](type|reuse)[\w-]*|models[-_](preset|dir)|mmproj|reranking))(?![\w-])|LLAMA_ARG_[A-Z]"
    r"|(?<![\w-])(-m|--model)[\s\"',=-]{1,40}\S{0,300}\.gguf"
)
_ANY_FLAG = re.compile(r"(?<![\w-])(--(model|port|host|embeddings?|threads|alias)(?![\w-])|-[mc][\s\"',])")
_COMMON_TOOL = re.compile(r"\b(python[\d.]*|\w*sh|commit|install|uname|useradd|mkdir|wc|grep|\w*cc)[\"', ]+-[mc]\b")
_GIVEN_WORDS = re.compile(
    r"(?im)(^|[=:;&|(]|\b(exec|nohup|start|sudo))[ \t@\"']*\S{0,200}llama[-_]server(\.exe)?[\"']?[ \t]+[\"']?[-$%{]"
    r"|^[ \t@]*((exec|nohup) +)?\"?[$%][{(]?\w*(bin|server|exe|llama|cmd)\w*[})%]?\"? +\"?[-$%]"
)
_TAKES_WORDS = re.compile(r"(?im)^[\s\"'-]*(command|args|cmd|exec)[\"']?\s*[:=]|\b(docker|podman) +(run|create)\b")
_USE = re.compile(r"\$(?:env:)?[{(]?([A-Za-z_]\w*)|%(?:\(ENV_)?([A-Za-z_]\w*)[%)]|\bkey: *[\"']?([\w.-]+)")
_EXPRESSION = re.compile(r"\{\{([^}\n]{0,200})\}\}")
_NO_SETTING = re.compile(r"(?i)(\w*_)?(port|host|key|token|secret|password|path|home|pwd|user|name)")
_SIGNS = (_PROGRAM, _IMAGE, _OWN_FLAG, _GIVEN_WORDS)
ENGINE_VARIABLES = r"LLAMA_ARG_\w+"


@cache
def starts_the_server(text: str) -> bool:
    """It errs towards yes: one line of pins.toml settles a false alarm, and nothing settles a missed change."""
    text = _COMMENT.sub("", text)
    is_named, has_image = _PROGRAM.search(text), _IMAGE.search(text)
    if not (is_named or has_image):
        return bool(_OWN_FLAG.search(re.sub(ENGINE_VARIABLES, "", text)) and not _ANOTHER_PROGRAM.search(text))
    return bool(
        _OWN_FLAG.search(text)
        or (is_named and (_GIVEN_WORDS.search(text) or _ANY_FLAG.search(_COMMON_TOOL.sub("", text))))
        or (has_image and re.search(r"(?i)image|docker|podman", text) and _TAKES_WORDS.search(text))
    )


def substance(text: str) -> str:
    """Without comments and empty lines."""
    return "\n".join(filter(None, map(str.rstrip, _COMMENT.sub("", text).split("\n"))))


def without_pins(name: str, text: str) -> str:
    """A pin that moves is judged as one, and its checksum moves with it."""
    spans = {span for site in sites_in(name, text) if site.form < Form.WRAPPER for span in site.spans}
    pinned = {at for span in spans for at in range(*span)}
    text = "".join(mark for at, mark in enumerate(text) if at not in pinned) if spans else text
    return re.sub(r"\b[0-9a-f]{64}\b", "", text) if spans else text


def variables_used(text: str) -> frozenset[str]:
    """In the forms of shells, make, batch files and templates."""
    names = [name for groups in _USE.findall(text) for name in groups if name]
    names += [name for each in _EXPRESSION.findall(text) for name in re.findall(r"\w+", each.partition("|")[0])[-1:]]
    return frozenset(filter(_is_a_setting, names))


def variables_of_launch(text: str) -> frozenset[str]:
    """Those in the paragraphs that start the server, and in the statements that set these."""
    paragraphs = map(substance, re.split(r"\n\s*\n", text))
    found = variables_used("\n".join(each for each in paragraphs if any(one.search(each) for one in _SIGNS)))
    for _ in range(3 if found else 0):
        found |= variables_used("\n".join(each for _, each in settings_of([*map(re.escape, found)], text)))
    return found


def settings_of(patterns: Collection[str], text: str) -> list[tuple[str, str]]:
    """Each such variable that the text sets, with its statement."""
    either = "|".join(patterns)
    setting = rf"(?<![\w${{(%.])(?:({either})[\"']?\s*[:?+]?[=:]|name[\"']?: *[\"']?({either})(?![\w-]))"
    return [each for each in _statements(setting, text) if _is_a_setting(each[0])] if patterns else []


def calls_of(scripts: Collection[str], text: str) -> list[tuple[str, str]]:
    """Each statement that gives one of these scripts a flag or a value."""
    call = rf"(?<![\w.-])({'|'.join(map(re.escape, scripts))})[\"']?,? +[\"']?(-|\$|\\\\$|\d|\S+\.gguf)"
    return _statements(call, text) if scripts else []


def _is_a_setting(name: str) -> bool:
    """Where a server listens, and its key, change none of its answers."""
    return not _NO_SETTING.fullmatch(name) or bool(re.search("(?i)model", name))


def _statements(pattern: str, text: str) -> list[tuple[str, str]]:
    """What the pattern's first group has matched, with its line and those that continue it."""
    lines, found, search = substance(text).split("\n"), [], re.compile(pattern).search
    for index, line in enumerate(lines):
        if matched := search(line):
            end = index + 1
            while end < len(lines) and _continues(line, lines[end - 1], lines[end]):
                end += 1
            found.append((next(filter(None, matched.groups())), "\n".join(lines[index:end])))
    return found


def _continues(first: str, previous: str, line: str) -> bool:
    deeper = (len(line) - len(line.lstrip())) - (len(first) - len(first.lstrip()))
    is_entry = deeper == 0 and first.endswith(":") and line.lstrip().startswith("- ")
    return deeper > 0 or is_entry or previous.endswith("\\")
