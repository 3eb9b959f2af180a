"""Finds credentials in traffic. An exchange that has one in its text is left out, never edited."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from pinproof.errors import CannotVerify
from pinproof.system import outlet
from pinproof.system.cache import cache_root

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_CREDENTIAL = re.compile(
    r"(.*_)?(api_?keys?|authorization|pass(word|wd|phrase)|secrets?|credentials?|cookies?|jwt|bearer|signature"
    r"|(access|secret|private|license|subscription|auth|client)_key(_id)?|(?<!bos_)(?<!eos_)(?<!max_)token|auth)|key"
)
_SHORTEST = 4


def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()))


def offered(headers: Mapping[str, Any], url: str = "") -> list[str]:
    """The credentials that a client has sent beside its prompt: as headers, as fields or in the query."""
    found = []
    for name, value in [*headers.items(), *parse_qsl(urlsplit(url).query)]:
        if _is_credential(name):
            words = (word for text in _texts(value, {}) for word in re.split(r"[\s;=]+", text))
            found += [word for word in words if len(word) >= _SHORTEST and word.lower() not in ("bearer", "basic")]
        for inner in value if isinstance(value, list) else [value]:
            found += offered(inner) if isinstance(inner, dict) else []
    return found


def _texts(value: Any, joined: dict[str, str], place: str = "") -> Iterator[str]:
    """Each string and key. `joined` adds up those at one place, since a stream cuts a credential into pieces."""
    if isinstance(value, str):
        joined[place] = joined.get(place, "") + value
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, joined, place)
    elif isinstance(value, dict):
        for key, item in value.items():
            # A rule may need the name beside the value.
            yield from (f"{key}: {text}" if item is text else text for text in _texts(item, joined, f"{place}/{key}"))
            yield key


@cache
def _scanner() -> "Scanner":
    """Kingfisher's rules. Only its `Validator`, which is never made here, sends anything."""
    try:
        from kingfisher_sdk import Rules, Scanner
    except ImportError:
        raise CannotVerify("recording needs kingfisher-secret-scanner, which a bundle does not hold") from None
    return Scanner(Rules(confidence="low", cache_dir=cache_root() / "tools" / "scanner-rules"))


def _looks_random(secret: str) -> bool:
    """A key such as `anything` is just a word where the model reads or writes it."""
    return len(secret) >= 20 or (len(secret) >= 8 and any(character.isdigit() for character in secret))


def credentials_in(request: Any, response: Any, known: Iterable[str] = ()) -> dict[str, str]:
    """Each credential in an exchange's text, with what kind it is."""
    joined: dict[str, str] = {}
    texts = [*_texts(request, {}), *_texts(response, joined)]
    text = "\n".join(dict.fromkeys([*texts, *(joined.values() if isinstance(response, list) else ())]))
    found = {each: "a key of its client" for each in known if _looks_random(each) and each in text}
    found |= {
        each: "a key of your launch line" for each in outlet.known_credentials() if _looks_random(each) and each in text
    }
    found |= dict.fromkeys(_beside_the_prompt(request), "a signed URL or a template's argument")
    findings = _scanner().scan(text.encode(errors="replace"))
    return found | {
        each.secret: each.rule_id.rpartition(".")[2] for each in findings if _counts(each.rule_id, each.visible)
    }


def _beside_the_prompt(request: Any) -> Iterator[str]:
    """What the server reads, and no scanner can tell from an ordinary word."""
    arguments = request.get("chat_template_kwargs") if isinstance(request, dict) else None
    yield from offered(arguments) if isinstance(arguments, dict) else ()
    for text in _texts(request, {}):
        yield from outlet.credentials_in_urls(text) if re.match("(image_)?url: https?://", text) else ()


def _counts(rule: str, is_whole: bool) -> bool:
    """Rules for one half of a credential also match user names and hashes. AWS's secret is one by itself."""
    return is_whole or "secret-access-key" in rule


def redacted(error: Any, secrets: Iterable[str]) -> Any:
    """A server's error may echo a credential. No replay compares its words."""
    words = sorted(set(secrets), key=len, reverse=True)
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(word)}(?!\w)" for word in words) or "(?!)")

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: clean(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return list(map(clean, item))
        outlet.withhold(outlet.credentials_in_urls(item) if isinstance(item, str) else {})
        return outlet.cleared(pattern.sub(outlet.HIDDEN, item)) if isinstance(item, str) else item

    return clean(error)
