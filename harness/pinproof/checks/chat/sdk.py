"""The official `openai` and `anthropic` clients, pointed at a server. They are slow to import, so it is done late."""

import gc
import importlib
import ssl
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from pinproof.errors import PinproofError, Unsupported, Violation
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.relay import Relay, Request, Response

if TYPE_CHECKING:
    import anthropic
    import openai


def preload(name: str) -> None:
    """A client makes thousands of classes that live to the end. Searching them for garbage takes seconds."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()


def _local() -> dict[str, Any]:
    """The relay speaks plain HTTP on the loopback interface, so it needs no proxy, and no certificates loaded."""
    return {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


@contextmanager
def _relayed(endpoint: Endpoint) -> Iterator[str]:
    """Requests go through the endpoint, so that a failure is saved with them and a crash is seen as one."""
    faults: list[PinproofError] = []

    def behaviour(request: Request) -> Response | None:
        try:
            reply = endpoint.send(request.method, request.path, request.body)
            if reply.status == 404:
                raise Unsupported(f"this build does not serve {request.path}")
            return Response({"Content-Type": reply.accepted().headers.get("Content-Type", "")}, reply.body)
        except PinproofError as fault:
            faults.append(fault)
            return None

    with closing(Relay(behaviour)) as relay:
        try:
            yield relay.url
        except (PinproofError, AssertionError):
            raise
        except Exception as error:
            if faults:
                raise faults[0] from None
            name = type(error).__name__
            said = f"the client cannot read the reply: {name}\n{error!s:.300}"
            raise Violation(said, code=f"client-cannot-read: {name}") from None


@contextmanager
def openai_client(endpoint: Endpoint) -> Iterator["openai.OpenAI"]:
    preload("openai")
    import openai

    with _relayed(endpoint) as url, openai.DefaultHttpxClient(**_local()) as http:
        yield openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=http)


@contextmanager
def anthropic_client(endpoint: Endpoint) -> Iterator["anthropic.Anthropic"]:
    preload("anthropic")
    import anthropic

    with _relayed(endpoint) as url, anthropic.DefaultHttpxClient(**_local()) as http:
        yield anthropic.Anthropic(base_url=url, api_key="none", max_retries=0, http_client=http)
