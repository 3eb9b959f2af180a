"""The small JSON-over-HTTP server that the proxy and the driver share."""

import argparse
import json
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MAX_BODY_BYTES = 16 << 20
IDLE_SECONDS = 120


class HttpError(Exception):
    def __init__(self, status: int, detail: Any, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.detail, self.headers = status, detail, dict(headers or {})


class EngineError(RuntimeError):
    """The engine did not compute an answer."""


@dataclass
class Request:
    headers: Message
    body: bytes
    reply_headers: dict[str, str] = field(default_factory=dict)


Routes = Mapping[str, tuple[str, Callable[[Request], Any]]]  # path -> (method, handler)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = IDLE_SECONDS
    server: "JsonServer"

    def _respond(self) -> None:
        try:
            request = Request(self.headers, self._read_body())
            value = self._route()(request)
            status, headers = 200, request.reply_headers
            body = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
        except HttpError as error:
            status, headers, body = error.status, error.headers, json.dumps({"detail": error.detail}).encode()
        except Exception as error:
            traceback.print_exc()
            cause = str(error) if isinstance(error, EngineError) else f"internal error: {error!r}"
            status, headers, body = 500, {}, json.dumps({"detail": cause}).encode()
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", "Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        if status == 413:
            self._drain()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _respond

    def _route(self) -> Callable[[Request], Any]:
        path = self.path.partition("?")[0]
        if path not in self.server.routes:
            raise HttpError(404, "Not Found")
        method, handler = self.server.routes[path]
        if method != self.command:
            raise HttpError(405, "Method Not Allowed", {"Allow": method})
        return handler

    def _read_body(self) -> bytes:
        try:
            if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
                return self._read(int(self.headers.get("Content-Length", 0)), MAX_BODY_BYTES)
            body = bytearray()
            while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
                body += self._read(size, MAX_BODY_BYTES - len(body))
                self.rfile.readline(2)
            while self.rfile.readline(1024).strip():  # trailers
                pass
            return bytes(body)
        except ValueError:
            raise HttpError(400, "The body's length is wrong", {"Connection": "close"}) from None

    def _read(self, size: int, room: int) -> bytes:
        if size > room:
            raise HttpError(413, f"The body is over the limit of {MAX_BODY_BYTES} bytes", {"Connection": "close"})
        if size < 0 or len(data := self.rfile.read(size)) != size:
            raise ValueError
        return data

    def _drain(self) -> None:
        """Closing with unread data resets the connection, and the client would never see the refusal."""
        self.connection.settimeout(1)
        with suppress(OSError):
            for _ in range(4096):
                if not self.connection.recv(1 << 16):
                    break

    def log_message(self, format: str, *args: Any) -> None:
        pass


class JsonServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host: str, port: int) -> None:
        self.routes: Routes = {}
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that went away is no news
            traceback.print_exc()


def common_arguments(description: str, port: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", required=True, help="a GGUF file")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=port)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpu-layers", type=int, default=0)
    return parser


def serve(host: str, port: int, load: Callable[[], Routes]) -> None:
    threading.stack_size(64 << 20)  # the tokenizer's regular expressions recurse
    try:
        server = JsonServer(host, port)
    except OSError as error:
        sys.exit(f"cannot listen on {host}:{port}: {error.strerror}")
    try:
        server.routes = load()
    except EngineError as error:
        sys.exit(f"cannot start: {error}")
    print(f"listening on {host}:{port}", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt):
        server.serve_forever()
