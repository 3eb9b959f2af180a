"""What is saved of a failure: the exchanges, the server logs, and a script that repeats it without pinproof."""

import hashlib
import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePath

from pinproof.clients.server import Server
from pinproof.clients.trial import Exchange, Trial
from pinproof.files import write_text
from pinproof.kinds import owner_of
from pinproof.models.probes import Model, probe_named_by
from pinproof.pins.vulkan import LAVAPIPE_ENTRY
from pinproof.report.script import script
from pinproof.runtime.instance import Command, StartFailed
from pinproof.session.marks import marks_of
from pinproof.symptoms import headline
from pinproof.targets.base import Target, portable, portable_line
from pinproof.verdicts.records import ModelFile, Reproduction, Started

_REQUESTS_IN_REPORT = 12
_LONGEST_IN_REPORT = 20_000
_LARGEST_COPY = 8 << 20
_ANY_PORT = 65_535


def folder_name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', text).strip('-.')[-90:]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _launch_line(command: Command, model: Model, index: int, pin: str) -> str:
    subject = next((word.removeprefix("subjects.") for word in command.argv if word.startswith("subjects.")), "")
    if subject:
        line = shlex.join(["pinproof", "serve", subject, f"--{owner_of(subject)}", pin, "--model", model.path.name])
        return f"{line} --port $port{index}"
    line = portable_line(command, ["llama-server", *portable(command, _ANY_PORT)[1:]])
    return line.replace(f"--port {_ANY_PORT}", f"--port $port{index}")


def _curl(exchange: Exchange, root: str) -> str:
    method = ["-X", exchange.method] if exchange.method not in ("GET", "POST") else []
    line = " ".join(["send", *method, root + shlex.quote(exchange.path)])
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


def _obtain(target: Target) -> str:
    build = target.installed
    if build and build.origin.startswith("conda-forge"):
        variant = f"llama.cpp={build.identity}={target.host.device.package}*"
        steps = f"micromamba create -p llama -c conda-forge '{variant}', then put llama/bin on the PATH"
        software = (
            f"; micromamba create -p {PurePath(LAVAPIPE_ENTRY).name} -c conda-forge mesa-lavapipe, in this folder"
        )
        return steps + software * target.host.device.in_software
    if target.pin.kind in ("build", "release"):
        return f"take release b{target.pin.value} of ggml-org/llama.cpp, and put its llama-server on the PATH"
    return f"put the llama-server of {target.pin} on the PATH" if not target.attached else ""


@dataclass(frozen=True)
class Scene:
    """The servers and exchanges of a check that has just failed."""

    target: Target
    exchanges: list[Exchange]
    servers: list[Server]
    unstarted: list[tuple[Command, Model, StartFailed]]

    @classmethod
    def of(cls, target: Target, running: Trial) -> "Scene":
        exchanges = [each for each in running.exchanges if each.path != "/props" or each is running.exchanges[-1]]
        return cls(target, exchanges, list(target.host.pool.in_use), list(target.host.unstarted))

    def reproduction(self, expected: str, summary: str) -> Reproduction:
        build, pin = self.target.installed, str(self.target.pin)
        steps = Reproduction(
            expected=expected, build=f"{pin} ({build.origin})" if build else pin, obtain=_obtain(self.target)
        )
        if self.unstarted and "before it was ready" in summary:
            command, model, _ = self.unstarted[-1]
            started = Started(
                launch=_launch_line(command, model, 0, pin), url="http://127.0.0.1:$port0", failed_to_start=True
            )
            return steps.but(servers=[started], models=_files([model]), requests=[], actual="")
        used = list(dict.fromkeys(exchange.endpoint for exchange in self.exchanges)) or self.servers
        roots = {
            each: f"http://127.0.0.1:$port{index}" if each.command else each.url for index, each in enumerate(used)
        }
        lines = [
            _launch_line(each.command, each.model, index, pin) if each.command and each.model else ""
            for index, each in enumerate(used)
        ]
        waited = re.search(r"within ([\d.]+) s", headline(summary))
        return steps.but(
            servers=[Started(launch=line, url=roots[each]) for line, each in zip(lines, used, strict=True)],
            models=_files([each.model for each in used if each.model]),
            requests=[_curl(exchange, roots[exchange.endpoint]) for exchange in self.exchanges],
            marks=marks_of(self.exchanges, summary),
            actual=_brief(self.exchanges[-1]) if self.exchanges else "",
            **({"patience": float(waited[1])} if waited else {}),
        )

    def save(self, folder: Path, steps: Reproduction, summary: str) -> None:
        lines = [
            {
                "server": exchange.endpoint.name,
                "method": exchange.method,
                "path": exchange.path,
                "request": (exchange.request or b"").decode(errors="backslashreplace"),
                "status": exchange.status,
                "reply": exchange.reply.decode(errors="backslashreplace"),
            }
            for exchange in self.exchanges
        ]
        write_text(folder / "exchanges.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        logs = [
            (portable_line(each.command) if each.command else each.url, each.instance.log()) for each in self.servers
        ]
        logs += [(portable_line(command), failure.log) for command, _, failure in self.unstarted]
        write_text(folder / "server.log", "\n".join(f"==> {line}\n{log}" for line, log in logs))
        write_text(folder / "reproduce.sh", '#!/bin/sh\ncd "$(dirname "$0")" || exit 2\n' + script(steps, summary))
        (folder / "reproduce.sh").chmod(0o755)
        commands = [*(each.command for each in self.servers if each.command), *(each[0] for each in self.unstarted)]
        build = self.target.installed
        for mount in {mount for command in commands for mount in command.mounts} - {*(build.mounts if build else ())}:
            if mount.is_file():
                _bring(mount, folder)


def _files(models: list[Model]) -> list[ModelFile]:
    return [
        ModelFile(
            file=each.path.name, sha256=each.sha256, probe=each.name if each == probe_named_by(each.path.name) else None
        )
        for each in dict.fromkeys(models)
    ]


def _bring(file: Path, folder: Path) -> None:
    link = folder / file.name
    link.unlink(missing_ok=True)
    if file.name.startswith("pinproof-"):  # a probe is small, and one copy serves all failures
        shutil.copyfile(file, folder.parent / file.name)
        link.symlink_to(Path("..", file.name))
    elif file.suffix != ".gguf" and file.stat().st_size <= _LARGEST_COPY:
        shutil.copyfile(file, link)
    else:
        link.symlink_to(file)


def abridged(steps: Reproduction) -> Reproduction:
    pairs = list(zip(steps.requests, steps.marks, strict=True))[-_REQUESTS_IN_REPORT:]
    kept = [(request, marks) for request, marks in pairs if len(request) <= _LONGEST_IN_REPORT]
    omitted = len(steps.requests) - len(kept)
    # With requests left out, the replies need not be the same, so the script cannot tell.
    return steps.but(
        requests=[each[0] for each in kept], marks=[] if omitted else [each[1] for each in kept], omitted=omitted
    )
