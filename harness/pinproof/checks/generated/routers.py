"""A real router over a few probes, from a folder or from a preset file."""

import random
import shlex
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pinproof.checks.generated.stage import flat_template, help_of, patient
from pinproof.config.line import read_line
from pinproof.errors import Hung, Unsupported, Violation
from pinproof.models.probes.named import probe
from pinproof.servers.clients.endpoint import Reply, reading
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.runtime.instance import StartFailed
from pinproof.servers.targets.engine import Engine

MODELS = {"first": "attention", "second": "sliding", "third": "draft"}
# Each changes the answer. A preset may name an option by its long flag, its short one or its variable.
_SETTINGS = [
    (("rope-freq-base", "LLAMA_ARG_ROPE_FREQ_BASE"), "--rope-freq-base", ("50", "500")),
    (("n-predict", "n", "LLAMA_ARG_N_PREDICT"), "-n", ("3", "5")),
    (("repeat-penalty",), "--repeat-penalty", ("0.2", "9")),
]
_SECONDS = 8


@dataclass
class Preset:
    text: str
    flags: dict[str, list[str]] = field(default_factory=dict)  # of the plain server that each model stands for


def exact() -> tuple[str, ...]:
    return "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup", *flat_template()


def preset(draw: random.Random) -> Preset:
    """As people write them. A model's own section overrules the shared one."""
    shared = draw.choice(_SETTINGS)
    lines = ["version = 1", "; ours", "[*]", f"{shared[0][0]} = {shared[2][0]}"]
    flags = {}
    for name, model in MODELS.items():
        keys, flag, values = draw.choice(_SETTINGS)
        key = keys[0] if flag == shared[1] else draw.choice(keys)
        lines += [
            "",
            f"[{name}]",
            f"model = {probe(model).path}",
            draw.choice(("{} = {}", "{}={} ; why")).format(key, values[1]),
        ]
        flags[name] = [word for pair in {shared[1]: shared[2][0], flag: values[1]}.items() for word in pair]
    return Preset("\n".join(lines) + "\n", flags)


@dataclass
class Router:
    server: LlamaServer

    def send(self, path: str, model: str, **fields: Any) -> Reply:
        return self.server.endpoint.send("POST", path, {"model": model, **fields})

    def answer(self, model: str, **fields: Any) -> Reply:
        return self.send("/completion", model, **{"prompt": "High tide", "n_predict": 4, "temperature": 0, **fields})

    def text(self, model: str) -> str:
        if not (text := self.answer(model).accepted().json()["content"]):
            raise Violation(f"the reply of {model} is empty", code="empty-reply")
        return str(text)

    def listed(self, path: str = "/models") -> dict[str, Any]:
        with reading(reply := self.server.endpoint.get(path)):
            return {each["id"]: each["status"] for each in reply["data"]}

    def loaded(self) -> set[str]:
        return {name for name, status in self.listed().items() if status["value"] != "unloaded"}

    def wait(self, what: str, is_so: Callable[[], object], seconds: float = _SECONDS) -> None:
        on_a_device = self.server.endpoint.command and self.server.endpoint.command.offloads
        deadline = time.monotonic() + seconds * (5 if on_a_device else 1)
        while not is_so():
            if time.monotonic() > deadline:
                said = f"after {seconds:g} s the router has not {what}; it has loaded {sorted(self.loaded())}"
                raise Hung(said, code=f"router-never: {what}")
            time.sleep(0.05)


def start(engine: Engine, folder: Path, *flags: str, ini: str = "") -> Router:
    """With no `ini`, over a folder that holds MODELS."""
    if "--models-dir" not in help_of(engine) or (ini and "--models-preset" not in help_of(engine)):
        raise Unsupported("this build has no router" + " with presets" * bool(ini))
    folder.chmod(0o755)
    if ini:
        (source := folder / "models.ini").write_text(ini)
    else:
        for name, model in MODELS.items():
            shutil.copyfile(probe(model).path, folder / f"{name}.gguf")
    words = ["--models-preset", str(source)] if ini else ["--models-dir", str(folder)]
    line = read_line(
        shlex.join(["llama-server", *words, "-np", "1", *exact(), *flags, *(() if "-c" in flags else ("-c", "512"))])
    )
    try:
        return Router(patient(engine.server_under(line, probe("attention"), private=True), engine))
    except StartFailed as failure:
        raise failure.as_crash() from None
