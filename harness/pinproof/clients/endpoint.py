"""HTTP to one running server. Whatever goes wrong becomes an exception that says what the server did."""

import json
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx

from pinproof.clients.journal import Exchange, journal
from pinproof.errors import CannotVerify, Crashed, Hung, Refused, Violation
from pinproof.models.probes import Model
from pinproof.runtime.instance import Command, Instance, describe_exit, log_tail

# Where the key of an attached server comes from. No server is sent another's.
KEY_VARIABLES = {
    "llama": "LLAMA_API_KEY",
    "ik": "LLAMA_API_KEY",
    "jev": "JEV_API_KEY",
    "reference": "JEV_REFERENCE_API_KEY",
}


@cache
def _http(secure: bool, keep_alive: bool) -> httpx.Client:
    # Loading certificates is slow. A reused connection can be closed under us, which would read as a crash.
    verify = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    limits = httpx.Limits(max_keepalive_connections=32 if keep_alive else 0, keepalive_expiry=1)
    return httpx.Client(verify=verify, limits=limits, trust_env=secure)


@dataclass
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise Violation(f"the reply (HTTP {self.status}) is not JSON: {self.body[:200]!r}") from None

    def accepted(self) -> "Reply":
        if self.status != 200:
            text = self.body.decode(errors="replace")
            try:
                body = json.loads(text)
            except ValueError:
                body = text
            raise Refused(f"HTTP {self.status}: {text[:300]}", self.status, body)
        return self


@dataclass(eq=False)
class Endpoint:
    name: str
    instance: Instance
    url: str
    model: Model | None = None  # None when somebody else's server runs a model that we do not have
    command: Command | None = None
    timeout: float = 60
    api_key: str = field(default="", repr=False)
    keep_alive: bool = False
    spoiled: bool = False  # it crashed, hung or was stopped, so it is not used again
    shareable: bool = True  # false: it lasts for one check
    on_remove: list[Callable[[], None]] = field(default_factory=list)

    def get(self, path: str) -> Any:
        return self.send("GET", path).accepted().json()

    def post(self, path: str, body: Any, timeout: float | None = None) -> Any:
        return self.send("POST", path, body, timeout=timeout).accepted().json()

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        timeout: float | None = None,
        headers: dict[str, str] | None = None,
        until: bytes | None = None,
    ) -> Reply:
        """Any status comes back. `body` is JSON or raw bytes. With `until`, hang up once that has been received."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        seconds = timeout or self.timeout
        sent = {"Content-Type": "application/json", **self.authorization, **(headers or {})}
        if content and b'"stream": true' in content:
            sent["Connection"] = "close"
        journal.exchanges.append(exchange := Exchange(self, method, path, content))
        client, deadline = _http(self.url.startswith("https"), self.keep_alive), time.monotonic() + seconds
        received = bytearray()
        with (
            self._translating_errors(f"{method} {path}", seconds),
            journal.waiting_for_engine(),
            client.stream(method, self.url + path, content=content, headers=sent, timeout=seconds) as response,
        ):
            exchange.status = response.status_code
            for chunk in response.iter_bytes():
                received += chunk
                if until and until in received:
                    break
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply drips")
        exchange.reply = bytes(received)
        if response.status_code in (401, 403) and self.instance.runtime == "url" and not headers:
            variable = KEY_VARIABLES[self.name]
            raise CannotVerify(f"{self.url} answers HTTP {response.status_code}; put its key in {variable}")
        return Reply(response.status_code, response.headers, exchange.reply)

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    def kill(self) -> None:
        self.spoiled = True
        self.instance.kill()

    def pause(self) -> None:
        self.spoiled = True
        self.instance.pause()

    def remove(self) -> None:
        for action in self.on_remove:
            action()
        self.instance.remove()

    def raise_if_dead(self, during: str, wait: float = 0) -> None:
        if (code := self.instance.wait_for_exit(wait)) is not None:
            self.spoiled = True
            tail = log_tail(self.instance.log(), 4)
            raise Crashed(f"{self.name} crashed with {describe_exit(code)} during {during}; its log ends:\n{tail}")

    @contextmanager
    def _translating_errors(self, request: str, seconds: float) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            self.spoiled = True
            raise Hung(f"{self.name} gave no answer to {request} within {seconds:g} s") from None
        except (httpx.TransportError, httpx.DecodingError) as error:
            self.spoiled = True
            attached = self.instance.runtime == "url"
            if attached and isinstance(error, httpx.ConnectError):
                raise CannotVerify(f"nothing answers at {self.url}: {error}") from None
            self.raise_if_dead(request, wait=0 if attached else 5)
            raise Crashed(f"{self.name} dropped the connection during {request}: {error!r}") from None


@contextmanager
def reading(reply: Any) -> Iterator[None]:
    """A reply of the wrong shape is the server's fault, not an error of the check."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Violation(f"the reply has the wrong shape ({error!r}): {str(reply)[:200]}") from None


def stream_events(body: bytes) -> list[Any]:
    """The JSON events of a server-sent stream. An error event is a refusal, however the build spells it."""
    events = []
    for line in body.split(b"\n"):
        name, _, data = line.partition(b":")
        if name in (b"data", b"error") and data.strip() != b"[DONE]":
            with reading(line):
                event = json.loads(data)
                if name == b"error" or "error" in event:
                    detail = event.get("error", event)
                    status = detail.get("code", 500) if isinstance(detail, dict) else 500
                    raise Refused(f"the stream carries an error: {data[:300].decode(errors='replace')}", status, event)
            events.append(event)
    return events
