"""The spelling of a pin."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pinproof.errors import BadInput
from pinproof.files import user_path

KINDS = "a build number (9222, b9222), release:BUILD, crate:VERSION, bin:PATH, src:PATH[@REV], image:REF or url:URL"
NUMBERED = ("build", "release")  # the kinds whose value is a build number
_NUMBER = re.compile(r"[bB]?([0-9]{1,9})")


@dataclass(frozen=True)
class Pin:
    kind: str  # build, release, crate, bin, src, image or url
    value: str
    revision: str = ""
    sha256: str = field(default="", compare=False)

    def __str__(self) -> str:
        if self.kind == "build":
            return self.value
        return f"{self.kind}:{self.value}" + (f"@{self.revision}" if self.revision else "")


def parse_pin(spelled: object, base: Path | None = None) -> Pin:
    """Read a pin; a relative path in it starts from `base`."""
    text = str(spelled).strip()
    if number := _NUMBER.fullmatch(text):
        return Pin("build", str(int(number[1])))
    kind, _, value = text.partition(":")
    kind, value = kind.strip().lower(), value.strip()
    if kind == "release" and (number := _NUMBER.fullmatch(value)):
        return Pin(kind, str(int(number[1])))
    if kind == "crate" and re.fullmatch(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?", value):
        return Pin(kind, value.removeprefix("v"))
    if kind == "image" and re.fullmatch(r"\S+", value):
        return Pin(kind, value)
    if kind == "url":
        return Pin(kind, _server_root(value))
    if kind in ("bin", "src") and value:
        revision = ""
        if kind == "src" and "@" in value and not os.path.exists(user_path(value, base)):
            value, _, revision = value.rpartition("@")
        return Pin(kind, str(user_path(value, base)), revision)
    hint = f"write url:{text}" if kind in ("http", "https") else f"a pin is {KINDS}"
    raise BadInput(f"bad pin {text!r}: {hint}")


def _server_root(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if valid and "@" in parts.netloc:
        raise BadInput("bad pin: reports name the URL, so it cannot hold a password; set LLAMA_API_KEY or JEV_API_KEY")
    if not valid or parts.query:
        raise BadInput(f"bad pin 'url:{url}': give the server's root, such as url:http://127.0.0.1:8080")
    return url.rstrip("/").removesuffix("/v1")
