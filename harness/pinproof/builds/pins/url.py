"""`url:` pins: a server that is already running."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pinproof.builds.pin import IK_LLAMA_CPP, JEV_SERVER, LLAMA_CPP, Build, Pin
from pinproof.errors import BadInput


@dataclass(frozen=True)
class UrlPin(Pin):
    prefix, spelling, targets = "url", "url:URL", (LLAMA_CPP, IK_LLAMA_CPP, JEV_SERVER)
    subject_of, is_attached = JEV_SERVER, True

    @classmethod
    def parse(cls, value: str, base: Path | None) -> Self:
        try:
            parts = urlsplit(value)
            valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            valid = False
        if valid and "@" in parts.netloc:
            raise BadInput(
                "bad pin: reports name the URL, so it cannot hold a password; set LLAMA_API_KEY or JEV_API_KEY"
            )
        if not valid or parts.query:
            raise BadInput(
                f"bad pin 'url:{re.sub('[?@].*', '...', value)}': give the server's root, such as url:http://127.0.0.1:8080"
            )
        return cls(value.rstrip("/").removesuffix("/v1"))

    def fetch(self, device: str) -> Build:
        return Build(self, identity=str(self), origin="attached")

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        return ""
