"""ik_llama.cpp and the glue's calls, with their statuses as they come."""

import importlib
import math
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..serving import EngineError

CANDIDATES = 8
_NOT_FINITE = "the model's logits are not finite, so there is no answer"


@dataclass(frozen=True)
class MtpOptions:
    n_max: int = 3
    n_min: int = -1
    p_min: float = 0.0
    mtp_heads: int = 0
    temp: float = 0.0


@dataclass
class Step:
    status: int
    tokens: list[int]
    accepted: int


class Engine:
    def __init__(self, model_path: str, threads: int, gpu_layers: int) -> None:
        binding = importlib.import_module("_pinproof_ik")
        self.ffi, self.lib, self._threads = binding.ffi, binding.lib, threads
        self.lib.llama_backend_init()
        print("system_info:", self.ffi.string(self.lib.llama_print_system_info()).decode(), file=sys.stderr, flush=True)
        options = self.lib.llama_model_default_params()
        options.n_gpu_layers, options.mtp = gpu_layers, True
        self.model = self.lib.llama_model_load_from_file(os.fsencode(model_path), options)
        if not self.model:
            raise EngineError(f"ik_llama.cpp cannot load {model_path}")
        self.vocabulary_size: int = self.lib.llama_n_vocab(self.model)
        self.has_next_n: bool = self.lib.llama_model_n_nextn_layer(self.model) > 0

    def tokenize(self, text: str) -> list[int]:
        data = text.encode(errors="replace")
        tokens = self.ffi.new("int32_t[]", 2 * len(data) + 8)
        count = self.lib.llama_tokenize(self.model, data, len(data), tokens, len(tokens), True, True)
        if count < 0:
            raise EngineError("ik_llama.cpp cannot tokenize the prompt")
        return list(self.ffi.unpack(tokens, count))

    def text(self, tokens: Sequence[int]) -> str:
        piece, data = self.ffi.new("char[]", 4096), b""
        for token in tokens:
            data += self.ffi.unpack(
                piece, self.lib.llama_token_to_piece(self.model, token, piece, len(piece), 0, False)
            )
        return data.decode(errors="replace")

    def is_end(self, token: int) -> bool:
        return bool(self.lib.llama_token_is_eog(self.model, token))

    @contextmanager
    def context(self, n_ctx: int, n_batch: int, mtp: bool) -> Iterator["Context"]:
        """A new context for each request, so that none can see another's state."""
        options = self.ffi.new("struct llama_context_params *", self.lib.llama_context_default_params())
        options.n_ctx, options.n_batch, options.n_ubatch, options.mtp = n_ctx, n_batch, n_batch, mtp
        options.n_threads = options.n_threads_batch = self._threads
        pointer = self.lib.llama_init_from_model(self.model, options[0])
        if not pointer:
            raise EngineError("ik_llama.cpp cannot create a context")
        context = Context(self, pointer, options)
        try:
            yield context
        finally:
            if context.handle:
                context.mtp_free()
            self.lib.llama_free(pointer)

    def schema_to_grammar(self, schema: str | None, force_gbnf: bool = True) -> tuple[int, str | None]:
        out = self.ffi.new("char **")
        source = self.ffi.NULL if schema is None else schema.encode(errors="replace")
        status = self.lib.ik_llama_rs_json_schema_to_grammar(source, force_gbnf, out)
        grammar = self.ffi.string(out[0]).decode(errors="replace") if out[0] else None
        self.lib.ik_llama_rs_string_free(out[0])
        return status, grammar


class Context:
    """A call's `null` names the pointer arguments to pass as NULL."""

    def __init__(self, engine: Engine, pointer: Any, options: Any) -> None:
        self._engine, self._ffi, self._lib = engine, engine.ffi, engine.lib
        self._pointer, self._options = pointer, options
        self.handle = self._ffi.NULL

    def decode(self, tokens: list[int], position: int) -> None:
        size = self._options.n_batch
        for start in range(0, len(tokens), size):
            chunk = tokens[start : start + size]
            if status := self._lib.decode_tokens(self._pointer, chunk, len(chunk), position + start):
                raise EngineError(f"llama_decode failed with status {status}")

    @contextmanager
    def decoded(self, tokens: list[int], position: int) -> Iterator[Any]:
        """One batch, with logits at every position."""
        batch = self._lib.batch_of(tokens, len(tokens), position)
        try:
            if status := self._lib.llama_decode(self._pointer, batch):
                raise EngineError(f"llama_decode failed with status {status}")
            yield batch
        finally:
            self._lib.llama_batch_free(batch)

    def logits(self, row: int) -> Any:
        """A copy."""
        found = self._lib.llama_get_logits_ith(self._pointer, row)
        values = self._ffi.unpack(found, self._engine.vocabulary_size) if found else [math.nan]
        if not all(map(math.isfinite, values)):
            raise EngineError(_NOT_FINITE)
        return self._ffi.new("float[]", values)

    def state(self) -> bytes:
        data = self._ffi.new("uint8_t[]", self._lib.llama_state_seq_get_size(self._pointer, 0, 0))
        return bytes(self._ffi.buffer(data, self._lib.llama_state_seq_get_data(self._pointer, data, len(data), 0, 0)))

    def restore(self, state: bytes) -> None:
        if self._lib.llama_state_seq_set_data(self._pointer, state, len(state), 0, 0) != len(state):
            raise EngineError("ik_llama.cpp cannot restore the state that it saved")

    def candidates(self) -> list[tuple[int, float]]:
        tokens, logprobs = self._ffi.new("int32_t[]", CANDIDATES), self._ffi.new("double[]", CANDIDATES)
        if not self._lib.best_tokens(self._pointer, self._engine.vocabulary_size, CANDIDATES, tokens, logprobs):
            raise EngineError(_NOT_FINITE)
        return list(zip(tokens, logprobs, strict=True))

    def check_prompt(self, length: int) -> None:
        """After `mtp_begin`. ik's attention can turn a NaN into zero, so the last position alone may look sound."""
        if not self._lib.all_finite(
            self._pointer, self._engine.vocabulary_size, (length - 1) % self._options.n_batch + 1
        ):
            raise EngineError(_NOT_FINITE)

    def _pointers(self, null: Collection[str], **pointers: Any) -> list[Any]:
        return [self._ffi.NULL if name in null else pointer for name, pointer in pointers.items()]

    def mtp_init(self, mtp: MtpOptions, null: Collection[str] = ()) -> bool:
        pointers = self._pointers(null, model=self._engine.model, ctx=self._pointer, cparams=self._options)
        self.handle = self._lib.ik_llama_rs_mtp_init(
            *pointers, mtp.n_max, mtp.n_min, mtp.p_min, mtp.mtp_heads, mtp.temp
        )
        return bool(self.handle)

    def mtp_begin(self, prompt: list[int], null: Collection[str] = ()) -> int:
        pointers = self._pointers(null, handle=self.handle, prompt=self._ffi.new("int32_t[]", [*prompt, 0]))
        return int(self._lib.ik_llama_rs_mtp_begin(*pointers, len(prompt)))

    def mtp_step(self, capacity: int, null: Collection[str] = ()) -> Step:
        # Spare room behind `capacity`, so that a glue that overruns it is seen doing so and corrupts nothing.
        out = self._ffi.new("int32_t[]", capacity + self._options.n_batch + 2)
        count, accepted = self._ffi.new("size_t *"), self._ffi.new("int32_t *")
        handle, tokens, *counts = self._pointers(null, handle=self.handle, out=out, n_out=count, n_accepted=accepted)
        status = self._lib.ik_llama_rs_mtp_step(handle, tokens, capacity, *counts)
        return Step(status, list(out[0 : count[0]]), accepted[0])

    def mtp_free(self) -> None:
        self._lib.ik_llama_rs_mtp_free(self.handle)
        self.handle = self._ffi.NULL
