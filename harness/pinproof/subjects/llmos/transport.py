"""One JSON request under one deadline."""

import http.client
import json
import socket
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

MAX_REPLY_BYTES = 64 << 20


class DeviceError(Exception):
    """The server gave no usable reply."""


def request_json(url: str, body: Any, seconds: float) -> dict[str, Any]:
    """POST `body`, or GET when it is None."""
    status, data = _exchange(url, None if body is None else json.dumps(body).encode(), seconds)
    try:
        reply = json.loads(data)
    except (ValueError, RecursionError):
        reply = None
    error = reply.get("error") if isinstance(reply, dict) else None
    if status != 200 or error:
        raise DeviceError(f"HTTP {status}: {_describe(error) if error else data[:300].decode(errors='replace')}")
    if not isinstance(reply, dict):
        raise DeviceError(f"the reply is not a JSON object: {data[:100]!r}")
    return reply


def _describe(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    details = ", ".join(f"{key} {error[key]}" for key in ("type", "n_prompt_tokens", "n_ctx") if key in error)
    return f"{error.get('message', error)} ({details})"


def _exchange(url: str, body: bytes | None, seconds: float) -> tuple[int, bytes]:
    """A socket timeout starts again at every byte, so the request runs in a thread that is given up on."""
    outcome: list[tuple[int, bytes] | Exception] = []
    sockets: list[socket.socket] = []

    def exchange() -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
            connection = kind(parts.netloc, timeout=seconds)
            try:
                connection.connect()
                sockets.append(connection.sock)
                connection.request("POST" if body else "GET", parts.path, body, {"Content-Type": "application/json"})
                with connection.getresponse() as response:
                    data = response.read(MAX_REPLY_BYTES + 1)
                    if len(data) > MAX_REPLY_BYTES or response.length:
                        raise http.client.HTTPException("the reply is cut off or too long")
                    outcome.append((response.status, data))
            finally:
                connection.close()
        except Exception as error:
            outcome.append(error)

    worker = threading.Thread(target=exchange, daemon=True)
    worker.start()
    worker.join(seconds)
    if not outcome:
        for open_socket in sockets:  # also tells the server to stop generating
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        raise DeviceError(f"no complete reply within {seconds:g} s")
    if isinstance(outcome[0], Exception):
        raise DeviceError(f"{type(outcome[0]).__name__}: {outcome[0]}")
    return outcome[0]
