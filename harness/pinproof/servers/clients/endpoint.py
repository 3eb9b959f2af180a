"""HTTP to one running server. Whatever goes wrong becomes an exception that says what the server did."""

import http.client
import json
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx

from pinproof.config.targets import KINDS
from pinproof.errors import CannotVerify, Crashed, Hung, MissingField, Refused, Violation, coded
from pinproof.servers.clients import trial
from pinproof.servers.clients.server import Server

REFERENCE = "reference"
# Where the key of an attached server comes from. No server is sent another's.
KEY_VARIABLES = {name: kind.key_variable for name, kind in KINDS.items()} | {REFERENCE: "JEV_REFERENCE_API_KEY"}


class Fields(dict[str, Any]):
    """An object of a reply. A field that it lacks is the server's fault, not an error of the check."""

    def __missing__(self, key: str) -> Any:
        raise MissingField(f"the reply has no field {key}: {json.dumps(self)[:200]!r}", code=f"field-missing: {key}")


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
            return json.loads(self.body, object_hook=Fields)
        except ValueError:
            raise Violation(
                f"the reply (HTTP {self.status}) is not JSON: {self.body[:200]!r}", code="not-json"
            ) from None

    def accepted(self) -> "Reply":
        if self.status != 200:
            text = self.body.decode(errors="replace")
            try:
                body = json.loads(text)
            except ValueError:
                body = text
            raise Refused(f"HTTP {self.status}: {text[:300]}", self.status, body)
        return self


class Endpoint(Server):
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
        into: bytearray | None = None,
    ) -> Reply:
        """Any status comes back. `body` is JSON or raw bytes.

        With `until`, hang up once that has been received. `into` keeps what arrived, even if the server then dies.
        """
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        seconds = timeout or self.timeout
        sent = {"Content-Type": "application/json", **self.authorization, **(headers or {})}
        if content and b'"stream": true' in content:
            sent["Connection"] = "close"
        running = trial.current()
        exchange = running.note_request(trial.Exchange(self, method, path, content))
        client, deadline = _http(self.url.startswith("https"), self.keep_alive), time.monotonic() + seconds
        received = bytearray() if into is None else into
        with (
            self._translating_errors(f"{method} {path}", seconds),
            exchange.in_flight(),
            running.waiting_for_engine(),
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
        if response.status_code != 200 or b"error" in exchange.reply[:40]:
            running.owe_a_control[self] = None
        if response.status_code in (401, 403) and self.instance.runtime == "url" and not headers:
            variable = KEY_VARIABLES[self.name]
            raise CannotVerify(f"{self.url} answers HTTP {response.status_code}; put its key in {variable}")
        return Reply(response.status_code, response.headers, exchange.reply)

    def abandon(self, path: str, body: Any, after: float) -> None:
        """Sends a request, reads nothing, and hangs up after so many seconds."""
        content = json.dumps(body).encode()
        trial.current().note_request(trial.Exchange(self, "POST", path, content))
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=self.timeout)) as connection:
            connection.request("POST", path, content, {"Content-Type": "application/json", **self.authorization})
            time.sleep(after)

    @property
    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    @contextmanager
    def _translating_errors(self, request: str, seconds: float) -> Iterator[None]:
        try:
            yield
        except httpx.TimeoutException:
            self.spoiled = True
            raise Hung(
                f"{self.name} gave no answer to {request} within {seconds:g} s", code=coded("no-answer", request)
            ) from None
        except (httpx.TransportError, httpx.DecodingError) as error:
            self.spoiled = True
            attached = self.instance.runtime == "url"
            if attached and isinstance(error, httpx.ConnectError):
                raise CannotVerify(f"nothing answers at {self.url}: {error}") from None
            self.raise_if_dead(request, wait=0 if attached else 5)
            raise Crashed(
                f"{self.name} dropped the connection during {request}: {error!r}", code="connection-dropped"
            ) from None


@contextmanager
def reading(reply: Any) -> Iterator[None]:
    """A reply of the wrong shape is the server's fault, not an error of the check."""
    try:
        yield
    except MissingField:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise Violation(f"the reply has the wrong shape ({error!r}): {str(reply)[:200]}", code="wrong-shape") from None


def stream_events(body: bytes) -> list[Any]:
    """The JSON events of a server-sent stream. An error event is a refusal, however the build spells it."""
    events = []
    for line in body.split(b"\n"):
        name, _, data = line.partition(b":")
        if name in (b"data", b"error") and data.strip() != b"[DONE]":
            with reading(line):
                event = json.loads(data, object_hook=Fields)
                if name == b"error" or "error" in event:
                    detail = event.get("error", event)
                    status = detail.get("code", 500) if isinstance(detail, dict) else 500
                    raise Refused(f"the stream carries an error: {data[:300].decode(errors='replace')}", status, event)
            events.append(event)
    return events
