"""The ways in which a device fails, as a client meets them on the wire."""

import json
import select

from pinproof.servers.relay import Behaviour, Request, Response, json_response, reset

_PATIENCE = 60  # seconds after which even a hanging fault lets go
# A reply that would give a valid instruction, so that a client that believes a broken one is seen to.
_PLAUSIBLE = {"content": '{"op":"RETURN","args":{"result":"made up"}}', "tokens_evaluated": 9, "timings": {}}
_BODY = json.dumps(_PLAUSIBLE).encode()


def _head(length: int) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % length


def _client_left(request: Request, seconds: float) -> bool:
    return bool(select.select([request.connection], [], [], seconds)[0])


def _hang(request: Request) -> None:
    _client_left(request, _PATIENCE)


def _drip(start: bytes, drop: bytes) -> Behaviour:
    def behaviour(request: Request) -> None:
        request.connection.sendall(start)
        for _ in range(_PATIENCE * 20):
            if _client_left(request, 0.05):
                return
            request.connection.sendall(drop)

    return behaviour


def send_raw(data: bytes) -> Behaviour:
    return lambda request: request.connection.sendall(data)


def cut_off(body: bytes, keep: int) -> Behaviour:
    return send_raw(_head(len(body)) + body[:keep])


def _reply(value: object, status: int = 200) -> Behaviour:
    return lambda request: json_response(value, status)


def _error(code: int, message: str) -> dict[str, object]:
    return {"error": {"code": code, "message": message, "type": "server_error"}}


FAULTS: dict[str, Behaviour] = {
    "reset": lambda request: reset(request.connection),
    "closed": send_raw(b""),
    "hung": _hang,
    "dripping_headers": _drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"."),
    "dripping_body": _drip(_head(1 << 20), b" "),
    "not_http": send_raw(b"CUDA error: an illegal memory access was encountered\n"),
    "http_400": _reply(_error(400, "bad request"), 400),
    "http_500": _reply(_error(500, "CUDA error: out of memory"), 500),
    "http_503_with_content": _reply(_PLAUSIBLE, 503),
    "html_502": lambda request: Response({"Content-Type": "text/html"}, b"<h1>Bad Gateway</h1>", 502),
    "cut_off": cut_off(_BODY, len(_BODY) // 2),
    "cut_off_after_the_json": cut_off(_BODY + b" " * 64, len(_BODY)),
    "not_json": lambda request: Response({}, b"\xff\xfeoops"),
    "list": _reply([]),
    "null": _reply(None),
    "error_object": _reply(_error(500, "decode failed")),
    "no_content": _reply({"timings": {}}),
    "content_not_text": _reply({**_PLAUSIBLE, "content": 7}),
    "timings_not_an_object": _reply({**_PLAUSIBLE, "timings": "fast"}),
}
