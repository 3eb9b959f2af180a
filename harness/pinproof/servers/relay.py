"""A small HTTP server in front of another. The recorder, the fault injection and the mutants are its behaviours."""

import http.client
import json
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from pinproof.errors import BadInput

_HOP_BY_HOP = {"connection", "content-length", "host", "keep-alive", "transfer-encoding", "accept-encoding", "expect"}


@dataclass
class Message:
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


@dataclass
class Request(Message):
    method: str
    path: str
    connection: socket.socket = field(repr=False)


@dataclass
class Response(Message):
    status: int = 200
    stream: Iterable[bytes] | None = None  # sent as it comes, in place of the body


# None: the behaviour has dealt with the connection itself.
Behaviour = Callable[[Request], Response | None]


def json_response(value: Any, status: int = 200) -> Response:
    return Response({"Content-Type": "application/json"}, json.dumps(value).encode(), status)


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _end_to_end(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name.lower() not in _HOP_BY_HOP}


def forward(upstream: str, request: Request, seconds: float = 3600) -> Response:
    """Raises OSError or HTTPException when the upstream fails."""
    parts = urlsplit(upstream)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc, timeout=seconds)

    def chunks() -> Iterator[bytes]:
        with closing(connection), reply:
            while chunk := reply.read1(1 << 16):
                yield chunk

    try:
        connection.request(request.method, parts.path + request.path, request.body or None, request.headers)
        reply = connection.getresponse()
        headers = _end_to_end(reply.getheaders())
        if "event-stream" in reply.getheader("Content-Type", ""):
            return Response(headers, b"", reply.status, chunks())
        with closing(connection):
            return Response(headers, reply.read(), reply.status)
    except BaseException:
        connection.close()
        raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Relay"

    def _relay(self) -> None:
        request = Request(_end_to_end(self.headers.items()), self._body(), self.command, self.path, self.connection)
        keep_open, self.close_connection = not self.close_connection, True
        response = self.server.behaviour(request)
        if response is None:
            return
        self.send_response_only(response.status)
        framing = {"Transfer-Encoding": "chunked"} if response.stream else {"Content-Length": str(len(response.body))}
        for name, value in {**response.headers, **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        if response.stream:
            for chunk in filter(None, response.stream):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n" if response.stream else response.body)
        self.close_connection = not keep_open

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _relay

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(max(int(self.headers.get("Content-Length", 0)), 0))
        body = bytearray()
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Relay(ThreadingHTTPServer):
    """Serves on 127.0.0.1 until `close`. When the upstream fails, the client's connection fails too."""

    request_queue_size = 128

    def __init__(self, behaviour: Behaviour, port: int = 0) -> None:
        self.behaviour, self.closing = behaviour, threading.Event()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise BadInput(f"cannot use port {port}: {getattr(error, 'strerror', error)}") from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while not self.closing.is_set():
            try:
                self.process_request(*self.get_request())
            except OSError:
                continue

    def shutdown_request(self, request: Any) -> None:
        request.close()  # without a shutdown first, so that `reset` takes effect

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError | http.client.HTTPException | ValueError):
            super().handle_error(request, client_address)

    def close(self) -> None:
        if not self.closing.is_set():
            self.closing.set()
            self.socket.shutdown(socket.SHUT_RDWR)
            self.socket.close()
