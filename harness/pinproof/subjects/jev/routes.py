"""The proxy's HTTP routes."""

import hashlib
import hmac
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..serving import HttpError, Request, Routes
from . import wire
from .judge import Judge


def routes(judge: Judge, name: str, model: Path, engine: str, api_key: str) -> Routes:
    with model.open("rb") as stream:
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    fingerprint = hashlib.sha256(f"{checksum} {engine}".encode()).hexdigest()
    started = datetime.now(UTC).date().isoformat()

    def authorize(request: Request) -> None:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if api_key and not hmac.compare_digest(offered, f"Bearer {api_key}".encode()):
            raise HttpError(401, "Invalid or missing API key", {"WWW-Authenticate": "Bearer"})

    def systemone(request: Request) -> dict[str, Any]:
        began = time.perf_counter()
        body = wire.parse(request.body, request.headers.get("Content-Type", ""))
        authorize(request)
        answers, input_tokens, decoded = judge.judge(*wire.validate(body, name))
        request.reply_headers["Server-Timing"] = f"total;dur={(time.perf_counter() - began) * 1000:.2f}"
        request.reply_headers["X-Decoded-Tokens"] = str(decoded)
        return {"model": name, "answers": answers, "usage": {"input_tokens": input_tokens, "output_tokens": 0}}

    def models(request: Request) -> dict[str, Any]:
        authorize(request)
        entries = {name: f"{model.name} on {engine}", "jev-latest": f"Alias of {name}"}
        return {
            "models": [{"name": key, "description": text, "release_date": started} for key, text in entries.items()]
        }

    def health(request: Request) -> dict[str, Any]:
        files = {model.name: checksum}
        return {"status": "ready", "model": name, "model_files": files, "fingerprint": fingerprint, "engine": engine}

    return {"/v1/systemone": ("POST", systemone), "/v1/models": ("GET", models), "/health": ("GET", health)}
