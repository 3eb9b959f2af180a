"""Generation in which the caller chooses each token: under a grammar, from a prompt in chunks or from saved state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..serving import EngineError
from .engine import CANDIDATES, Context, Engine, MtpOptions
from .generate import Generation


class Chooser:
    """Takes the likeliest token that the grammar allows."""

    def __init__(self, engine: Engine, grammar: Any) -> None:
        self._engine, self._grammar = engine, grammar

    def take(self, context: Context, row: int, result: Generation, max_tokens: int) -> int:
        engine, logits = self._engine, context.logits(row)
        if self._grammar:
            engine.lib.constrain(self._grammar, engine.model, logits)
        allowed = sorted(((value, token) for token, value in enumerate(logits) if value > -math.inf), reverse=True)
        if not allowed:
            raise EngineError("the grammar allows no token")
        best, token = allowed[0]
        total = best + math.log(sum(math.exp(value - best) for value, _ in allowed))
        result.candidates.append([(each, value - total) for value, each in allowed[:CANDIDATES]])
        result.take(token, engine, max_tokens)
        if self._grammar and not result.stop:
            engine.lib.ik_llama_rs_grammar_accept(self._grammar, engine.lib.llama_model_get_vocab(engine.model), token)
        return token


@contextmanager
def choosing(engine: Engine, text: str | None) -> Iterator[Chooser]:
    lib = engine.lib
    grammar = text and lib.llama_sampler_init_grammar(lib.llama_model_get_vocab(engine.model), text.encode(), b"root")
    if text and not grammar:
        raise EngineError("ik_llama.cpp does not take the grammar")
    try:
        yield Chooser(engine, grammar)
    finally:
        if grammar:
            lib.llama_grammar_free(grammar)


def greedy_under(context: Context, chooser: Chooser, prompt: list[int], max_tokens: int) -> Generation:
    result, position = Generation(), 0
    while not result.stop:
        context.decode(pending := result.tokens[-1:] or prompt, position)
        position += len(pending)
        chooser.take(context, -1, result, max_tokens)
    return result


@dataclass(frozen=True)
class Saved:
    length: int
    target: bytes
    companion: bytes


def _require(status: int, call: str) -> None:
    if status:
        raise EngineError(f"{call} returned status {status}")


def _warm(engine: Engine, context: Context, tokens: list[int], position: int, chunk: int) -> int:
    """Gives the length of the last chunk."""
    for start in range(0, len(tokens), chunk):
        with context.decoded(tokens[start : start + chunk], position + start) as batch:
            _require(engine.lib.ik_llama_rs_mtp_warm(context.handle, engine.ffi.addressof(batch)), "mtp_warm")
    return (len(tokens) - 1) % chunk + 1


def _started(context: Context, options: MtpOptions) -> Any:
    if not context.mtp_init(options):
        raise EngineError("mtp_init returned NULL")
    return context.handle


def _companion_state(engine: Engine, handle: Any) -> bytes:
    lib = engine.lib
    companion = engine.ffi.new("uint8_t[]", size := lib.ik_llama_rs_mtp_companion_state_size(handle))
    if not size or (written := lib.ik_llama_rs_mtp_companion_state_get(handle, companion)) != size:
        raise EngineError(f"the companion's state has {size} bytes, and {size and written} were written")
    return bytes(engine.ffi.buffer(companion))


def saved_after(engine: Engine, context: Context, prefix: list[int], options: MtpOptions, chunk: int) -> Saved:
    handle = _started(context, options)
    _warm(engine, context, prefix, 0, chunk)
    return Saved(len(prefix), context.state(), _companion_state(engine, handle))


def prefill(
    engine: Engine, context: Context, prompt: list[int], options: MtpOptions, chunk: int, saved: Saved | None
) -> int:
    """In chunks of that length, or with none through `mtp_begin`. Gives the row of the last token's logits."""
    lib, handle, done = engine.lib, _started(context, options), saved.length if saved else 0
    if not chunk:
        if (status := context.mtp_begin(prompt)) != len(prompt):
            raise EngineError(f"mtp_begin returned {status} for a prompt of {len(prompt)} tokens")
        return -1
    if saved:
        context.restore(saved.target)
        if not lib.ik_llama_rs_mtp_companion_state_set(handle, saved.companion, len(saved.companion)):
            raise EngineError("mtp_companion_state_set refused the state that mtp_companion_state_get gave")
        # A companion that has lost its state only drafts worse, which no output shows.
        if _companion_state(engine, handle) != saved.companion:
            raise EngineError("after mtp_companion_state_set, the companion's state is not the one that was set")
    last = _warm(engine, context, prompt[done:], done, chunk) - 1
    _require(lib.ik_llama_rs_mtp_finalize_prompt(handle, last, len(prompt)), "mtp_finalize_prompt")
    return last


def drafting(
    engine: Engine, context: Context, chooser: Chooser, position: int, row: int, max_tokens: int
) -> Generation:
    """After `prefill`, rounds of draft, verify and commit."""
    lib, ffi, result = engine.lib, engine.ffi, Generation()
    out, count = ffi.new("int32_t[]", 128), ffi.new("size_t *")
    last = chooser.take(context, row, result, max_tokens)
    while not result.stop:
        _require(lib.ik_llama_rs_mtp_draft(context.handle, position, last, out, len(out), count), "mtp_draft")
        drafts, committed = list(out[0 : count[0]]), list[int]()
        with context.decoded([last, *drafts], position):
            while not result.stop and committed == drafts[: len(committed)] and len(committed) <= len(drafts):
                committed.append(chooser.take(context, len(committed), result, max_tokens))
        _require(lib.ik_llama_rs_mtp_commit(context.handle, last, committed, len(committed), len(drafts)), "mtp_commit")
        result.steps.append({"emitted": len(committed), "accepted": len(committed) - 1})
        result.drafts.append(drafts)
        position, last = position + len(committed), committed[-1]
    return result
