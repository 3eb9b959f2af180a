"""Greedy and MTP generation. The glue knows no end token and no budget, so the cutting is done here."""

from dataclasses import dataclass, field

from ..serving import EngineError
from .engine import Context, Engine, MtpOptions


@dataclass
class Generation:
    tokens: list[int] = field(default_factory=list)
    stop: str = ""
    candidates: list[list[tuple[int, float]]] = field(default_factory=list)
    steps: list[dict[str, int]] = field(default_factory=list)
    drafts: list[list[int]] = field(default_factory=list)  # of each round, where the caller sees them

    def take(self, token: int, engine: Engine, max_tokens: int) -> None:
        if not self.stop:
            self.tokens.append(token)
            self.stop = "eos" if engine.is_end(token) else "limit" if len(self.tokens) >= max_tokens else ""


def greedy(engine: Engine, context: Context, prompt: list[int], max_tokens: int) -> Generation:
    """An argmax loop over llama_decode, which shares nothing with the glue."""
    result, position = Generation(), 0
    while not result.stop:
        pending = result.tokens[-1:] or prompt
        context.decode(pending, position)
        position += len(pending)
        result.candidates.append(context.candidates())
        result.take(result.candidates[-1][0][0], engine, max_tokens)
    return result


def with_mtp(engine: Engine, context: Context, prompt: list[int], max_tokens: int, options: MtpOptions) -> Generation:
    if not context.mtp_init(options):
        raise EngineError("mtp_init returned NULL")
    if (status := context.mtp_begin(prompt)) != len(prompt):
        raise EngineError(f"mtp_begin returned {status} for a prompt of {len(prompt)} tokens")
    result = Generation()
    context.check_prompt(len(prompt))  # the glue's sampler would pick a token from NaN logits, too
    while not result.stop:
        step = context.mtp_step(options.n_max + 2)
        if step.status or not step.tokens:  # the state may have advanced, so there is no going on
            raise EngineError(f"mtp_step returned status {step.status} and {len(step.tokens)} tokens")
        context.candidates()
        result.steps.append({"emitted": len(step.tokens), "accepted": step.accepted})
        for token in step.tokens:
            result.take(token, engine, max_tokens)
    return result
