"""A tiny model in llama-server, and the questions that checks ask it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pinproof.checks.families.compare import assert_within, distance, vector_distance
from pinproof.errors import Crashed, Kind, Unsupported, Violation
from pinproof.models import vocabulary
from pinproof.models.families.golden import DIMENSIONS, KEPT, STEPS, Answer, Prompts
from pinproof.models.families.kernel_shapes import with_scannable_state, with_wide_heads
from pinproof.models.families.spec import FamilySpec
from pinproof.models.families.tiny import tiny_model
from pinproof.models.model import Model
from pinproof.oracles.cases import Case, as_evidence
from pinproof.oracles.logs import load_error
from pinproof.servers.clients.endpoint import reading
from pinproof.servers.clients.ik import IkDriver
from pinproof.servers.clients.llama import Completion, LlamaServer, read_completion
from pinproof.servers.runtime.instance import StartFailed
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.subjects import Ik

_CONTEXT = 256
_BETWEEN_BUILDS = 0.0003
_NO_FLASH_ATTENTION = re.compile(r"flash_attn is not compatible with \w+(?=[\s\S]*cache requires flash_attn)")
_EMBEDDINGS = ("--embeddings", "--pooling", "mean")


@dataclass(frozen=True)
class Served:
    spec: FamilySpec
    server: LlamaServer
    tolerance: float

    def complete(self, prompt: list[int], slot: int = 0, cache: bool = True) -> Completion:
        return _whole(self.server.complete(prompt, STEPS, id_slot=slot, cache_prompt=cache))

    def cold(self, prompt: list[int]) -> Answer:
        if self.spec.serves == "embeddings":
            return self.together([prompt])[0]
        return _whole(self.server.cold(prompt, STEPS, id_slot=0)).candidates

    def together(self, prompts: list[list[int]]) -> list[Answer]:
        """In one request, whose prompts the server queues at once and so evaluates in one batch."""
        if self.spec.serves == "embeddings":
            replies = self._replies("/embedding", {"content": prompts, "embd_normalize": 2}, len(prompts))
            with reading(replies):
                vectors = [reply["embedding"][0] for reply in replies]
                # Scaled so that a component is about 1, as a logit is.
                return [[dict(enumerate(value * len(vector) ** 0.5 for value in vector))] for vector in vectors]
        body = self.server.request([], STEPS, cache_prompt=False) | {"prompt": prompts}
        completions = [_whole(read_completion(reply)) for reply in self._replies("/completion", body, len(prompts))]
        # Some builds swap the indexes, which suites/wire reports once. A reply goes with the prompt that it echoes.
        texts = [vocabulary.BOS_TEXT + vocabulary.detokenize(prompt) for prompt in prompts]
        by_echo = {str(completion.raw.get("prompt")): completion for completion in completions}
        if by_echo.keys() == set(texts):
            completions = [by_echo[text] for text in texts]
        if len({completion.slot for completion in completions}) < len(prompts):
            raise Violation(
                "the prompts of one request were not given a slot each, so they shared no batch", code="not-batched"
            )
        return [completion.candidates for completion in completions]

    def _replies(self, path: str, body: dict[str, Any], count: int) -> list[Any]:
        replies = self.server.endpoint.post(path, body)
        with reading(replies):
            if sorted(reply["index"] for reply in replies) != list(range(count)):
                raise Violation(
                    f"{count} prompts got {len(replies)} replies, or replies with the wrong indexes",
                    code="wrong-indexes",
                )
            return sorted(replies, key=lambda reply: reply["index"])

    def distance(self, actual: Answer, expected: Answer) -> float:
        return (distance if self.spec.serves == "text" else vector_distance)(actual, expected)

    def assert_same(self, actual: list[Answer], expected: list[Answer], fault: str) -> float:
        """Gives the largest gap. `fault` is the start of the failure's message."""
        __tracebackhide__ = True
        worst = max(zip(actual, expected, strict=True), key=lambda pair: self.distance(*pair))
        unit = "nats" if self.spec.serves == "text" else "standard deviations"
        assert_within(gap := self.distance(*worst), self.tolerance, fault, *worst, unit)
        return round(gap, 5)

    def note(self, case: Case, answers: list[Answer]) -> Case:
        """Keeps the first step of each answer, for a diff to hold to OLD's as tightly as rounding allows."""
        steps = [list(answer[0].values()) for answer in answers]
        kept = (
            sorted(step, reverse=True)[:KEPT] if self.spec.serves == "text" else step[:DIMENSIONS] for step in steps
        )
        case.numbers = [round(value, 6) for step in kept for value in step]
        on_the_cpu = not (self.server.endpoint.command and self.server.endpoint.command.offloads)
        case.tolerance = self.spec.noise * _BETWEEN_BUILDS if on_the_cpu else self.tolerance
        return case

    def as_evidence(self, answers: list[Answer]) -> dict[str, object]:
        return as_evidence([self.note(Case(key="golden", sent=f"the prompts of {self.spec.name}'s golden"), answers)])

    def assert_agrees(self, exact: "Served", prompts: Prompts, fault: str) -> float:
        __tracebackhide__ = True
        asked = (prompts.long, prompts.short)
        return self.assert_same(list(map(self.cold, asked)), list(map(exact.cold, asked)), fault)


def fitted(engine: Engine, spec: FamilySpec, flash_attention: bool = False) -> FamilySpec:
    """For a check that needs no golden. A GPU gets shapes that its kernels take, or it would hand over to the CPU."""
    if not engine.host.device.is_gpu:
        return spec
    shaped = with_scannable_state(with_wide_heads(spec) if flash_attention else spec)
    # The golden's prompts keep clear of a router's ties only in the golden's shapes.
    return spec if shaped is spec else shaped.with_every_expert()


def serve(
    engine: Engine,
    spec: FamilySpec,
    model: Model | None = None,
    batch: int | None = None,
    **options: Any,
) -> Served:
    """With no `options`, in exact arithmetic: an F32 cache and no flash attention."""
    exact, model = not options, model or tiny_model(spec)
    flags = _EMBEDDINGS if spec.serves == "embeddings" else ()
    options = {"flash_attention": False} | (options or {"kv_type": "f32"})
    try:
        server = engine.server(model, context=_CONTEXT, slots=2, batch=batch, flags=flags, **options)
    except Crashed as failure:
        _require_token_ids(engine.server())  # which is up already, to show that the build starts at all
        if not failure.failure.is_fatal and (lacking := _NO_FLASH_ATTENTION.search(str(failure))):
            raise Unsupported(f"a quantized cache needs flash attention, and {lacking.group()}") from None
        raise _named(failure) from None
    _require_token_ids(server)
    # The server's tolerance allows for an F16 cache, and for probes with half as many layers to round in.
    factor = 1.5 if model.quantized else 1 / 3 if exact else 1
    served = Served(spec, server, round(spec.noise * factor * server.tolerance, 3))
    server.endpoint.control = lambda: served.cold([vocabulary.BOS, *vocabulary.ALPHABET[:4]])
    return served


def _require_token_ids(server: LlamaServer) -> None:
    """ik's llama-server may have been given as --llama."""
    if server.speaks_ik:
        raise Unsupported("ik's llama-server gives no token ids; its families are checked through a crate: pin")


@contextmanager
def driving(ik: Ik, spec: FamilySpec) -> Iterator[IkDriver]:
    """The spec's model in ik's library, with an F16 cache and flash attention."""
    try:
        endpoint = ik.start(tiny_model(spec))
    except StartFailed as failure:
        ik.driver("attention", mtp=False)  # if a probe does not load either, that is the news
        raise _named(failure.as_crash()) from None
    try:
        yield IkDriver(endpoint, spec.noise * ik.driver("attention", mtp=False).tolerance)
    finally:
        endpoint.remove()


def _named(crashed: Violation) -> Violation:
    """A refusal to load is told by its cause alone."""
    if crashed.failure.kind is Kind.REFUSED and (cause := load_error(str(crashed))):
        return Violation.of(crashed.failure, f"the model does not load: {cause}")
    return crashed


def _whole(reply: Completion) -> Completion:
    if len(reply.tokens) != STEPS or len(reply.candidates) != STEPS or not all(reply.candidates):
        raise Violation(
            f"the reply has {len(reply.tokens)} tokens and {len(reply.candidates)} logprobs, not {STEPS}",
            code="logprobs-missing",
        )
    if reply.text != (text := vocabulary.detokenize(reply.tokens)):
        raise Violation(f"the reply's text is {reply.text!r}, but its tokens spell {text!r}", code="text-differs")
    if any(
        max(step, key=step.__getitem__) != token for step, token in zip(reply.candidates, reply.tokens, strict=True)
    ):
        raise Violation("a greedy reply holds a token that was not the likeliest", code="not-greedy")
    return reply
