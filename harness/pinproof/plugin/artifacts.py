"""What is saved of a failure: the exchanges, the server logs, and a script that repeats it without pinproof."""

import hashlib
import json
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from pinproof.config.line import OWN_KEY
from pinproof.config.targets import owner_of
from pinproof.models.model import Model
from pinproof.models.own import checksum_of
from pinproof.models.probes.named import probe_named_by
from pinproof.plugin.marks import marks_of
from pinproof.results.records import CheckResult, ModelFile, Reproduction, Started
from pinproof.results.report.script import script
from pinproof.servers.clients.server import Server
from pinproof.servers.clients.trial import Exchange, Trial
from pinproof.servers.runtime.instance import Command, StartFailed
from pinproof.servers.targets.base import Target, portable_line
from pinproof.system.cache import cache_root
from pinproof.system.outlet import cleared_of_environment, publish_text
from pinproof.system.text import headline

_REQUESTS_IN_REPORT = 12
_LONGEST_IN_REPORT = 20_000


def folder_name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', text).strip('-.')[-90:]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _launch_line(command: Command, model: Model, index: int, pin: str) -> str:
    subject = next((word.removeprefix("subjects.") for word in command.argv if word.startswith("subjects.")), "")
    if subject:
        line = shlex.join(["pinproof", "serve", subject, f"--{owner_of(subject)}", pin, "--model", model.path.name])
        return f"{line} --port $port{index}"
    return portable_line(command, f"$port{index}", "llama-server")


def _curl(exchange: Exchange, root: str) -> str:
    method = ["-X", exchange.method] if exchange.method not in ("GET", "POST") else []
    line = " ".join(["send", *method, root + shlex.quote(exchange.path)])
    if exchange.endpoint.api_key:
        line += f' -H "Authorization: Bearer {OWN_KEY if exchange.endpoint.api_key == OWN_KEY else "$API_KEY"}"'
    if exchange.request is not None:
        body = exchange.request.decode(errors="backslashreplace")
        line += f" -H 'Content-Type: application/json' --data-binary @- <<'BODY'\n{body}\nBODY"
    return line


def overlaps_of(exchanges: list[Exchange]) -> list[int]:
    """Empty if they were sent in turn."""
    counts = [sum(later.began < each.ended for later in exchanges[at + 1 :]) for at, each in enumerate(exchanges)]
    return counts if any(counts) else []


def _brief(exchange: Exchange) -> str:
    if exchange.status is None:
        return "no reply"
    text = cleared_of_environment(exchange.reply.decode(errors="replace"))
    try:
        reply = json.loads(text)
        keys = ("content", "tokens", "stop_type", "tokens_predicted", "tokens_evaluated", "truncated")
        text = json.dumps({key: reply[key] for key in keys if key in reply}) if "content" in reply else text
    except (ValueError, TypeError):
        pass
    return f"HTTP {exchange.status} {text[:400]}"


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

    def reproduction(self, result: CheckResult) -> Reproduction:
        expected, summary = result.statement, result.summary
        build, pin = self.target.installed, str(self.target.pin)
        steps = Reproduction(
            expected=expected,
            build=f"{pin} ({build.origin})" if build else pin,
            obtain=self.target.pin.how_to_obtain(build, self.target.host.device.name),
            files=self._wanted_files(result),
        )
        if self.unstarted and "before it was ready" in summary:
            command, model, _ = self.unstarted[-1]
            started = Started(
                launch=_launch_line(command, model, 0, pin), url="http://127.0.0.1:$port0", failed_to_start=True
            )
            steps = steps.but(variables=_variables_in([started.launch], [command]))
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
            variables=_variables_in(lines, self._commands)
            + ["API_KEY"] * any(each.endpoint.api_key not in ("", OWN_KEY) for each in self.exchanges),
            requests=[_curl(exchange, roots[exchange.endpoint]) for exchange in self.exchanges],
            marks=marks_of(self.exchanges, result.fault, summary),
            overlaps=overlaps_of(self.exchanges),
            actual=_brief(self.exchanges[-1]) if self.exchanges else "",
            **({"patience": float(waited[1])} if waited else {}),
        )

    def save(self, folder: Path, steps: Reproduction, result: CheckResult) -> None:
        lines = [
            {
                "server": exchange.endpoint.name,
                "method": exchange.method,
                "path": exchange.path,
                "request": (exchange.request or b"").decode(errors="backslashreplace"),
                "status": exchange.status,
                "reply": cleared_of_environment(exchange.reply.decode(errors="backslashreplace")),
            }
            for exchange in self.exchanges
        ]
        publish_text(folder / "exchanges.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        logs = [
            (portable_line(each.command) if each.command else each.url, each.instance.log()) for each in self.servers
        ]
        logs += [(portable_line(command), failure.log) for command, _, failure in self.unstarted]
        publish_text(folder / "server.log", "\n".join(f"==> {line}\n{log}" for line, log in logs))
        text = '#!/bin/sh\ncd "$(dirname "$0")" || exit 2\n' + script(steps, result.summary)
        publish_text(folder / "reproduce.sh", text, 0o777)
        for file in self._mounted:
            if self._is_ours(file, result):
                (folder / file.name).unlink(missing_ok=True)
                _bring(file, folder)
        for models in (mount for command in self._commands for mount in command.mounts if result.promise == "router"):
            if models.is_dir() and any(models.glob("*.gguf")):
                shutil.copytree(models, folder / models.name, dirs_exist_ok=True)

    @property
    def _commands(self) -> list[Command]:
        return [*(each.command for each in self.servers if each.command), *(each[0] for each in self.unstarted)]

    @property
    def _mounted(self) -> list[Path]:
        mounts = {mount for command in self._commands for mount in command.mounts}
        build = self.target.installed
        return sorted(filter(Path.is_file, mounts - {*(build.mounts if build else ())}))

    def _is_ours(self, file: Path, result: CheckResult) -> bool:
        """A model that we wrote from a seed, or a file of a shipped check that has no part of the user's."""
        if file.suffix == ".gguf":
            return file.name.startswith(("pinproof-", "tiny-")) and file.is_relative_to(cache_root())
        return not (result.parts or result.on_own_model)

    def _wanted_files(self, result: CheckResult) -> list[ModelFile]:
        """Those that the reader must supply by name. A server gets a copy of a preset, and the reader the original."""
        originals = {path.name: path for line in self.target.host.spec.lines for path in line.files if path.is_file()}
        in_variables = "\n".join(word for command in self._commands for word in command.stand_ins)
        theirs = (each for each in self._mounted if not self._is_ours(each, result) and str(each) not in in_variables)
        return [ModelFile(file=each.name, sha256=checksum_of(originals.get(each.name, each))) for each in theirs]


def _variables_in(lines: list[str], commands: list[Command]) -> list[str]:
    used = (text for command in commands for text in command.stand_ins.values() if text in "\n".join(lines))
    return list(dict.fromkeys(name for text in used for name in re.findall(r"(?<!\\)\$\{?(\w+)", text)))


def _files(models: list[Model]) -> list[ModelFile]:
    probes = {each: each.name if each == probe_named_by(each.path.name) else None for each in models}
    return [ModelFile(file=each.path.name, sha256=each.sha256, probe=name) for each, name in probes.items()]


def _bring(file: Path, folder: Path) -> None:
    if file.suffix == ".gguf":  # one copy serves all failures
        shutil.copyfile(file, folder.parent / file.name)
        (folder / file.name).symlink_to(Path("..", file.name))
    else:
        shutil.copyfile(file, folder / file.name)


def abridged(steps: Reproduction) -> Reproduction:
    kept = [each for each in steps.requests[-_REQUESTS_IN_REPORT:] if len(each) <= _LONGEST_IN_REPORT]
    omitted = len(steps.requests) - len(kept)
    # With requests left out, the replies need not be the same, so the script cannot tell.
    return steps.but(requests=kept, marks=[], overlaps=[], omitted=omitted) if omitted else steps
