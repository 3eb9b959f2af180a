"""A user's launch line on one build."""

import difflib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pinproof.config.line import LaunchLine
from pinproof.errors import Violation
from pinproof.oracles.distances import largest, step_gap
from pinproof.oracles.help_text import listed_flags
from pinproof.oracles.logs import tries_for_a_lost_cause
from pinproof.servers.clients.llama import Completion, LlamaServer, Prompt
from pinproof.servers.runtime.instance import StartFailed, describe_exit, log_tail
from pinproof.servers.targets import answers, meaning
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.tolerance import Noise

_SEGMENTATION_FAULT = 139
_COMPLAINT = re.compile(r"(?i).*(\berror\b|failed|invalid|unknown|not supported|requires|has been removed|cannot).*")
_ADAPTERS = ("--lora(-scaled)?", "--control-vector(-scaled|-layer-range)?")
_PROJECTOR = "-mm|--mmproj|LLAMA_ARG_MMPROJ"
_SAME_KERNELS = 0.001  # nats


@dataclass(frozen=True)
class Deployment:
    engine: Engine
    line: LaunchLine

    @cached_property
    def server(self) -> LlamaServer:
        return self.engine.server_under(self.line)

    def private_server(self) -> LlamaServer:
        """One that the check may kill."""
        return self.engine.server_under(self.line, private=True)

    def cold(self, prompt: Prompt, max_tokens: int) -> Completion:
        """The answer with nothing reused and nothing drafted: drafted tokens may come without logprobs."""
        return self.engine.server_under(self.line.without_speculation()).cold(prompt, max_tokens)

    def require_answer(self, server: LlamaServer) -> None:
        """One request of the kind that the line serves."""
        if self.line.generates:
            server.complete("Once upon a time", 4, n_probs=0)
        else:
            self.answers()

    def answers(self) -> answers.Answers:
        """With whether each adapter changes them, since a weak one is within the tolerance between builds."""
        line = self.line.without_speculation()
        server = self.engine.server_under(line)
        if line.is_router:
            return answers.of_a_router(server)
        if not line.generates:
            server.endpoint.control = None  # it serves no text
            ranks = bool(line.names("--rerank(ing)?|LLAMA_ARG_RERANKING")) or "rank" in line.flags
            return answers.vectors(server.endpoint, ranks)
        if server.model and not server.model.is_probe:
            self.engine.measured_tolerance(self.engine.launch_under(line.with_own_key()))
        found = answers.of_an_image(server) if line.names(_PROJECTOR) else answers.Answers()
        steps = answers.next_tokens(server)
        for kind in filter(line.names, _ADAPTERS):
            without = answers.next_tokens(self.engine.server_under(line.without(kind)))
            gap = largest(step_gap(one, other) for one, other in zip(steps, without, strict=True) if one)
            found.meaning[f"whether {line.names(kind)[0]} changes the answers"] = gap > _SAME_KERNELS
        found.logprobs[:0] = steps
        return found

    def require_key(self, server: LlamaServer) -> None:
        """A line with an API key must keep a wrong one out."""
        request, wrong = {"prompt": "Hello", "n_predict": 1}, {"Authorization": "Bearer not-the-key"}
        if not self.line.key_setting:
            return
        if (status := server.endpoint.send("POST", "/completion", request, headers=wrong).status) != 401:
            said = f"your line sets an API key, but a request with a wrong one gets HTTP {status}"
            raise Violation(said, code="key-ignored")

    def noise(self) -> Noise:
        return self.engine.noise(self.engine.launch_under(self.line.with_own_key()))

    def started(self) -> LlamaServer:
        """The server; or a failure in its own words, with what the build has in place of a flag that it refuses."""
        try:
            return self.server
        except StartFailed as first:
            failure = self._with_its_reason(first)
            log = failure.log.partition("\nusage:")[0]
            said = list(dict.fromkeys(each.group().strip()[:240] for each in _COMPLAINT.finditer(log)))[:5]
            ending = (
                "was not ready after its time"
                if failure.exit_code is None
                else f"ended with {describe_exit(failure.exit_code)} before it was ready"
            )
            reason = "\n".join(f"  {line}" for line in said) or log_tail(log)
            raise Violation.of(
                failure.failure, f"under your launch line the server {ending}:\n{reason}{self._in_its_place(log)}"
            ) from None

    def _with_its_reason(self, failure: StartFailed) -> StartFailed:
        """A crash can outrun the logger's thread, and take the line with the cause along. Another try may keep it."""
        for _ in tries_for_a_lost_cause():
            if failure.exit_code != _SEGMENTATION_FAULT or _COMPLAINT.search(failure.log):
                break
            try:
                self.engine.start(self.engine.launch_under(self.line)).remove()
                break
            except StartFailed as again:
                failure = again
        return failure

    def _in_its_place(self, log: str) -> str:
        if not (refused := re.search(r"(?:invalid|unknown) argument: (-[\w-]+)", log)):
            return ""
        close = difflib.get_close_matches(refused[1], listed_flags(self.engine.output_of("--help")[1]), n=3)
        return f"\nin place of {refused[1]}, this build has {', '.join(close)}" if close else ""

    def settings_in_use(self) -> dict[str, Any]:
        return meaning.settings_in_use(self.server.endpoint)

    def meaning(self) -> dict[str, Any]:
        """What the line comes to on this build, defaults included."""
        if self.line.is_router:
            return meaning.of_a_router(self.server.endpoint)
        found = meaning.sizes(self.server.context_size, self.server.properties["total_slots"])
        return found | (meaning.defaults(self.server.endpoint) if self.line.generates else {})
