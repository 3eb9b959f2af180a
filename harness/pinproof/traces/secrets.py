"""Keeps credentials out of traces, and leaves prompts as they were."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

_CREDENTIAL = re.compile(
    r"(.*_)?(api_?keys?|authorization|pass(word|wd|phrase)|secrets?|credentials?|cookies?|jwt|bearer|signature"
    r"|(access|secret|private|license|subscription|auth|client)_key(_id)?|(?<!bos_)(?<!eos_)(?<!max_)token|auth)|key"
)
# The model sees these, so a key in them, such as a tool's `password` parameter, is not a credential.
_CONTENT = {
    *("messages", "prompt", "input", "system", "instructions", "state", "questions", "query", "documents", "answers"),
    *("tools", "tool_choice", "functions", "response_format", "json_schema", "text", "grammar_triggers", "logit_bias"),
    *("chat_template_kwargs", "choices", "content", "output", "delta", "completion_probabilities", "content_block"),
    *("item", "part", "arguments", "stop", "stopping_word", "grammar"),
}
_SHORTEST = 4


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (word for word in re.split(r"[\s;=]+", value) if word.lower() not in ("bearer", "basic"))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def offered(headers: Mapping[str, Any], url: str) -> list[str]:
    """The credentials among a request's headers and in its query."""
    pairs = [*headers.items(), *parse_qsl(urlsplit(url).query)]
    return [text for name, value in pairs if is_credential(name) for text in _texts(value)]


def without_credentials(value: Any, found: list[str]) -> Any:
    """Drops them at any depth, and adds their values to `found`."""
    if isinstance(value, list):
        return [without_credentials(item, found) for item in value]
    if not isinstance(value, dict):
        return value
    found += [text for key, item in value.items() if is_credential(key) for text in _texts(item)]
    kept = {key: item for key, item in value.items() if not is_credential(key)}
    return {key: item if key in _CONTENT else without_credentials(item, found) for key, item in kept.items()}


def _looks_random(secret: str) -> bool:
    return len(secret) >= 20 or (len(secret) >= 8 and any(character.isdigit() for character in secret))


def redacted(value: Any, secrets: Iterable[str]) -> Any:
    """A server may echo a credential. In what the model reads or writes, a key such as `anything` is just a word."""

    def finder(words: Iterable[str]) -> re.Pattern[str]:
        each = (re.escape(word) if _looks_random(word) else rf"(?<!\w){re.escape(word)}(?!\w)" for word in words)
        return re.compile("|".join(each) or "(?!)")

    known = sorted({secret for secret in secrets if len(secret) >= _SHORTEST}, key=len, reverse=True)
    any_secret, random_secret = finder(known), finder(filter(_looks_random, known))

    def clean(item: Any, pattern: re.Pattern[str]) -> Any:
        if isinstance(item, dict):
            return {
                random_secret.sub("[redacted]", key): clean(inner, random_secret if key in _CONTENT else pattern)
                for key, inner in item.items()
            }
        if isinstance(item, list):
            return [clean(inner, pattern) for inner in item]
        return pattern.sub("[redacted]", item) if isinstance(item, str) else item

    return clean(value, any_secret) if known else value
