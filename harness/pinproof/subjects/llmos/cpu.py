"""LlamaCppCPU: steps an LLMOS process through llama-server's /completion."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from .isa import Instruction, Op, Undecodable, decode
from .transport import DeviceError, request_json

DEFAULT_GRAMMAR_PATH = str(Path(__file__).with_name("isa.gbnf"))
PRESSURE = 0.9

# The server aborts when the token that fires a trigger also breaks the grammar, as ` {}` does after a bare brace.
# This pattern fires only where the text so far ends (`$`) in a valid start of an instruction, so no token can.
_SPACE = r"(?: |\n[ \t]{0,8})?"
_TRIGGER = {"type": 2, "value": rf'\{{{_SPACE}"op(?:"(?:: ?"?)?)?$'}

_PREAMBLE = """You are a CPU. Think if you need to, then give exactly one instruction: {"op": OP, "args": {...}}
PLAN text; CALL name, args; WRITE_MEM key, value; READ_MEM key; EVICT key; SPAWN goal; REQUEST capability; YIELD;
RETURN result (never empty).
"""
_CUE = "Next instruction:"


class ProcessControlBlock(Protocol):
    goal: str
    pc: int
    context: list[dict[str, Any]]


def _count(source: dict[str, Any], key: str) -> Any:
    value = source.get(key)
    if value is not None and not (type(value) in (int, float) and 0 <= value < 1e15):
        raise DeviceError(f"the reply's {key} is {value!r}, not a count")
    return value


class LlamaCppCPU:
    """`model` and `keep_alive` are kept for LLMOS's logs; the server decides both. `timeout` bounds one request."""

    def __init__(
        self,
        model: str = "ornith:35b",
        host: str = "http://127.0.0.1:8080",
        grammar_path: str | Path | None = None,
        cache_prompt: bool = True,
        num_predict: int = 4096,
        num_ctx: int | None = 65536,
        seed: int = 0,
        max_retries: int = 1,
        log: Callable[[str], object] | None = None,
        keep_alive: str = "24h",
        timeout: float = 300,
        temperature: float = 0.0,
    ) -> None:
        self.model, self.host, self.keep_alive, self.log = model, host, keep_alive, log
        self.cache_prompt, self.num_predict, self.num_ctx = cache_prompt, num_predict, num_ctx
        self.seed, self.max_retries, self.timeout, self.temperature = seed, max_retries, timeout, temperature
        self.grammar_path = grammar_path or DEFAULT_GRAMMAR_PATH
        self._grammar_text = Path(self.grammar_path).read_text(encoding="utf-8-sig")
        if not self._grammar_text.strip():
            raise ValueError(f"the grammar {self.grammar_path} is empty, which would leave the model unconstrained")
        self.last_meta: dict[str, Any] = {}
        self._server_ctx: int | None = None

    def step(self, pcb: ProcessControlBlock) -> Instruction:
        """The next instruction. Whatever the server does, this returns one, and in time."""
        correction = None
        for _ in range(max(self.max_retries, 0) + 1):
            text, meta = self._generate(pcb, correction)
            self.last_meta = dict(meta)
            try:
                return decode(text)
            except Undecodable as fault:
                correction = str(fault)
        return Instruction(Op.RETURN, {"result": "SCHEMA VALIDATION FAILED", "error": correction})

    def _build_prompt(self, pcb: ProcessControlBlock, correction: str | None = None) -> str:
        steps = "".join(json.dumps(step, ensure_ascii=False, default=repr) + "\n" for step in pcb.context)
        prompt = f"{_PREAMBLE}Goal: {pcb.goal}\n{steps}{_CUE}"
        if correction:
            prompt += f"\nThat was refused: {correction}.\n{_CUE}"
        return prompt.encode(errors="backslashreplace").decode()  # the server refuses a lone surrogate

    def _generate(self, pcb: ProcessControlBlock, correction: str | None = None) -> tuple[str, dict[str, Any]]:
        body = {
            "prompt": self._build_prompt(pcb, correction),
            "n_predict": self.num_predict,
            "temperature": self.temperature,
            "seed": self.seed,
            "cache_prompt": self.cache_prompt,
            "grammar": self._grammar_text,
        }
        if correction is None:  # a lazy grammar lets the model reason first, but cannot force an instruction
            body |= {"grammar_lazy": True, "grammar_triggers": [_TRIGGER]}
        deadline = time.monotonic() + self.timeout
        try:
            reply = request_json(self.host.rstrip("/") + "/completion", body, self.timeout)
            if not isinstance(reply.get("content"), str):
                raise DeviceError(f"the reply has no content: {str(reply)[:100]}")
            meta = self._meta(reply)
        except DeviceError as error:
            return json.dumps({"op": "RETURN", "args": {"result": "CPU device error", "error": str(error)}}), {}
        self._compare_window(min(5.0, deadline - time.monotonic()))
        self._warn_of_context(meta)
        return reply["content"], meta

    def _meta(self, reply: dict[str, Any]) -> dict[str, Any]:
        timings = reply.get("timings") or {}
        if not isinstance(timings, dict):
            raise DeviceError(f"the reply's timings are {timings!r}, not an object")
        prompt_tokens, evaluated = _count(reply, "tokens_evaluated") or 0, _count(timings, "prompt_n")
        cache_n = _count(timings, "cache_n")
        if cache_n is None and evaluated is not None:  # older builds and ik
            cache_n = max(prompt_tokens - evaluated, 0)
        return {
            "prompt_tokens": prompt_tokens,
            "eval_tokens": _count(reply, "tokens_predicted"),
            "eval_ms": timings.get("predicted_ms"),
            "load_ms": timings.get("prompt_ms"),
            "cache_n": cache_n,
            "truncated": bool(reply.get("truncated")),
            "ctx_used_frac": round(prompt_tokens / self.num_ctx, 3) if self.num_ctx else None,
        }

    def _compare_window(self, seconds: float) -> None:
        """`num_ctx` is only a declaration: the server's window was fixed when it started. Asked once."""
        if self._server_ctx is not None or seconds <= 0:
            return
        self._server_ctx = 0
        with suppress(DeviceError, LookupError, TypeError, ValueError, OverflowError):
            props = request_json(self.host.rstrip("/") + "/props", None, seconds)
            self._server_ctx = int(props["default_generation_settings"]["n_ctx"])
        if self.num_ctx and 0 < self._server_ctx < self.num_ctx:
            self._warn(f"CONTEXT MISMATCH: num_ctx is {self.num_ctx}, but the server holds {self._server_ctx} tokens")

    def _warn_of_context(self, meta: dict[str, Any]) -> None:
        used, window = meta["prompt_tokens"], min(filter(None, (self.num_ctx, self._server_ctx)), default=0)
        if meta["truncated"]:
            self._warn(f"CONTEXT TRUNCATED: the step did not fit the server's window ({used} prompt tokens)")
        elif window and used > PRESSURE * window:
            self._warn(f"CONTEXT PRESSURE: the prompt takes {used} of {window} tokens ({used / window:.0%})")

    def _warn(self, message: str) -> None:
        if self.log:
            self.log(message)
        else:
            print(message, flush=True)
