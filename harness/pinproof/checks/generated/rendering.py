"""Has a build render many Jinja programs, with as few starts as their syntax allows."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pinproof.checks.generated import jinja
from pinproof.checks.generated.jinja import Program
from pinproof.checks.generated.ledger import Ledger, breach, refusal_of
from pinproof.checks.generated.stage import started
from pinproof.errors import Crashed, Refused, Unsupported
from pinproof.models.probes.vocabularies import vocabulary_probe
from pinproof.oracles.cases import SAME_ANSWER
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.engine import Engine


@contextmanager
def template_folder() -> Iterator[Path]:
    """Among the probes, so that the many servers share a container."""
    with tempfile.TemporaryDirectory(dir=vocabulary_probe("t5").path.parent.parent, prefix="templates-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def _prompt(server: LlamaServer, name: str) -> str:
    return str(server.endpoint.post("/apply-template", jinja.request_for(name))["prompt"])


def _serving(engine: Engine, programs: dict[str, Program], folder: Path) -> LlamaServer | None:
    """None if the build cannot parse one of them. It then ends, or goes on with a template of its own."""
    with tempfile.NamedTemporaryFile("w", suffix=".jinja", dir=folder, delete=False, encoding="utf-8") as file:
        file.write(jinja.template_of(programs))
    Path(file.name).chmod(0o644)
    flags = ("--jinja", "--chat-template-file", file.name, "--no-warmup")
    try:
        server = started(engine, vocabulary_probe("t5"), context=256, flags=flags, private=True)
        if _prompt(server, jinja.CONTROL) == jinja.START + jinja.CONTROL + jinja.END:
            return server
        server.endpoint.kill()
    except (Unsupported, Refused, Crashed):
        pass
    return None


def render_all(engine: Engine, programs: dict[str, Program], ledger: Ledger, folder: Path) -> None:
    """A program that the build refuses is one that it lacks. One that it renders must come out as in Jinja2."""
    server, names = _serving(engine, programs, folder), list(programs)
    if not server and names[1:]:
        for half in (names[: len(names) // 2], names[len(names) // 2 :]):
            render_all(engine, {name: programs[name] for name in half}, ledger, folder)
        return
    for name, program in programs.items():
        with ledger.case(name, program.source, about=" ;; ".join(program.forms)) as case:
            if not server:
                case.refusal = "the template is not parsed"
                continue
            try:
                case.text = _prompt(server, name)
            except Refused as refusal:
                case.refusal = refusal_of(refusal)
                continue
            if case.text != program.wanted:
                breach(case, SAME_ANSWER, "jinja", f"it renders {case.text!r:.200}, and Jinja2 {program.wanted!r:.200}")
        if server and server.endpoint.spoiled:
            server = _serving(engine, programs, folder)
    if server:
        server.endpoint.kill()
