"""What is saved of a failure: the exchanges, the server logs, and a script that repeats it without pinproof."""

import hashlib
import json
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from pinproof.clients.endpoint import Endpoint
from pinproof.clients.journal import Exchange
from pinproof.files import write_text
from pinproof.report.results import script_of
from pinproof.targets.base import portable

_FIRST_PORT = 8080
_REQUESTS_IN_REPORT = 12
_LONGEST_IN_REPORT = 20_000


def folder_name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', text).strip('-.')[-90:]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _launch_line(endpoint: Endpoint, port: int, pin: str) -> str:
    if not endpoint.command or not endpoint.model:
        return ""
    subject = next(
        (word.removeprefix("subjects.") for word in endpoint.command.argv if word.startswith("subjects.")), ""
    )
    if subject:
        owner = "--ik" if subject == "ik" else "--llama"
        return shlex.join(
            ["pinproof", "serve", subject, owner, pin, "--model", endpoint.model.path.name, "--port", str(port)]
        )
    return shlex.join(["llama-server", *portable(endpoint.command, port)[1:]])


def _curl(exchange: Exchange, root: str) -> str:
    words = [
        "curl",
        "-sS",
        *(["-X", exchange.method] if exchange.method not in ("GET", "POST") else []),
        root + exchange.path,
    ]
    line = shlex.join(words)
    if exchange.endpoint.api_key:
        line += ' -H "Authorization: Bearer $API_KEY"'
    if exchange.request is not None:
        body = exchange.request.decode(errors="backslashreplace")
        line += f" -H 'Content-Type: application/json' --data-binary @- <<'BODY'\n{body}\nBODY"
    return line


def _brief(exchange: Exchange) -> str:
    if exchange.status is None:
        return "no reply"
    text = exchange.reply.decode(errors="replace")
    try:
        reply = json.loads(text)
        keys = ("content", "tokens", "stop_type", "tokens_predicted", "tokens_evaluated", "truncated")
        text = json.dumps({key: reply[key] for key in keys if key in reply}) if "content" in reply else text
    except (ValueError, TypeError):
        pass
    return f"HTTP {exchange.status} {text[:400]}"


def reproduction(exchanges: list[Exchange], servers: list[Endpoint], pin: str, expected: str) -> dict[str, Any]:
    used = list(dict.fromkeys(exchange.endpoint for exchange in exchanges)) or servers
    ports = {endpoint: _FIRST_PORT + index for index, endpoint in enumerate(used)}
    roots = {each: f"http://127.0.0.1:{port}" if each.command else each.url for each, port in ports.items()}
    return {
        "servers": [{"launch": _launch_line(each, ports[each], pin), "url": roots[each]} for each in used],
        "models": [
            {"file": model.path.name, "sha256": model.sha256, "probe": model.name if model.is_probe else None}
            for model in dict.fromkeys(each.model for each in used)
            if model
        ],
        "requests": [_curl(exchange, roots[exchange.endpoint]) for exchange in exchanges],
        "expected": expected,
        "actual": _brief(exchanges[-1]) if exchanges else "",
    }


def abridged(steps: dict[str, Any]) -> dict[str, Any]:
    kept = [request for request in steps["requests"][-_REQUESTS_IN_REPORT:] if len(request) <= _LONGEST_IN_REPORT]
    return {**steps, "requests": kept, "omitted": len(steps["requests"]) - len(kept)}


def save(folder: Path, exchanges: list[Exchange], servers: list[Endpoint], steps: dict[str, Any], summary: str) -> None:
    lines = [
        {
            "server": exchange.endpoint.name,
            "method": exchange.method,
            "path": exchange.path,
            "request": (exchange.request or b"").decode(errors="backslashreplace"),
            "status": exchange.status,
            "reply": exchange.reply.decode(errors="backslashreplace"),
        }
        for exchange in exchanges
    ]
    write_text(folder / "exchanges.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    logs = [
        f"==> {shlex.join(portable(each.command)) if each.command else each.url}\n{each.instance.log()}"
        for each in servers
    ]
    write_text(folder / "server.log", "\n".join(logs))
    write_text(folder / "reproduce.sh", "#!/bin/sh\n" + script_of(steps, summary))
    (folder / "reproduce.sh").chmod(0o755)
    for mount in {
        mount for each in servers if each.command for mount in each.command.mounts if mount.suffix == ".gguf"
    }:
        link = folder / mount.name
        link.unlink(missing_ok=True)
        if mount.name.startswith("pinproof-"):  # a probe is small, and the reproduction needs it
            shared = folder.parent / mount.name
            shutil.copyfile(mount, shared)
            link.symlink_to(Path("..", mount.name))
        else:
            link.symlink_to(mount)
