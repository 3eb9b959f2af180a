"""The driver's HTTP routes. ik aborts on much bad input, so everything is checked before it gets there."""

import json
import threading
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

from ..serving import HttpError, Request, Routes
from . import driven
from .engine import Context, Engine, MtpOptions
from .generate import greedy, with_mtp

Fields = dict[str, Any]
_MTP_RANGES = {"n_max": (1, 64), "n_min": (-64, 64), "p_min": (0.0, 2.0), "mtp_heads": (-64, 64), "temp": (-9.0, 9.0)}
_CALLS = ("mtp_init", "mtp_begin", "mtp_step", "mtp_free", "json_schema_to_grammar")


def _fields(value: Any, known: Collection[str]) -> Fields:
    if not isinstance(value, dict):
        raise HttpError(400, f"expected a JSON object with the keys {', '.join(known)}")
    if unknown := value.keys() - set(known):
        raise HttpError(400, f"unknown key {min(unknown)!r}; the keys are {', '.join(known)}")
    return value


def _number(fields: Fields, name: str, default: float, low: float, high: float) -> Any:
    value = fields.get(name, default)
    if type(value) not in (int, type(low)) or not low <= value <= high:
        raise HttpError(400, f"{name} must be {'an integer' if type(low) is int else 'a number'} from {low} to {high}")
    return value


def _mtp_options(value: Any) -> MtpOptions:
    fields = _fields(value, _MTP_RANGES)
    return MtpOptions(**{name: _number(fields, name, 0, *_MTP_RANGES[name]) for name in fields})


def _sizes(fields: Fields) -> tuple[int, int]:
    n_ctx = _number(fields, "n_ctx", 1024, 32, 1 << 20)
    return n_ctx, min(n_ctx, _number(fields, "n_batch", 256, 16, 8192))  # ik raises a smaller batch to 16


def _check_room(prompt_tokens: int, more: int, n_ctx: int) -> None:
    if prompt_tokens + more > n_ctx:
        raise HttpError(400, f"context overflow: {prompt_tokens} tokens and {more} more do not fit in {n_ctx}")


class Driver:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._lock = engine, threading.Lock()

    def routes(self) -> Routes:
        health = {"status": "ready", "has_next_n": self._engine.has_next_n}
        return {
            "/health": ("GET", lambda request: health),
            "/tokenize": self._post(lambda fields: {"tokens": self._prompt(fields)}, "prompt"),
            "/generate": self._post(self._generate, "prompt", "max_tokens", "mtp", "n_ctx", "n_batch"),
            "/drive": self._post(self._drive, "prompt", "max_tokens", "mtp", "grammar", "chunk", "restore"),
            "/grammar": self._post(self._grammar, "schema"),
            "/abi": self._post(self._abi, "calls", "n_ctx", "n_batch"),
        }

    def _post(self, handle: Callable[[Fields], Any], *keys: str) -> tuple[str, Callable[[Request], Any]]:
        def handler(request: Request) -> Any:
            try:
                body = json.loads(request.body)
            except (ValueError, RecursionError) as error:
                raise HttpError(400, f"the body is not JSON: {error}") from None
            with self._lock:
                return handle(_fields(body, keys))

        return "POST", handler

    def _prompt(self, fields: Fields) -> list[int]:
        prompt, size = fields.get("prompt"), self._engine.vocabulary_size
        if isinstance(prompt, str):
            return self._engine.tokenize(prompt)
        if not isinstance(prompt, list) or not all(type(token) is int and 0 <= token < size for token in prompt):
            raise HttpError(400, f"prompt must be text, or a list of token ids below {size}")
        return prompt

    def _generate(self, fields: Fields) -> Fields:
        engine, prompt, (n_ctx, n_batch) = self._engine, self._prompt(fields), _sizes(fields)
        max_tokens = _number(fields, "max_tokens", 64, 1, 1 << 20)
        mtp = None if fields.get("mtp") is None else _mtp_options(fields["mtp"])
        if not prompt:
            raise HttpError(400, "the prompt is empty")
        if mtp and not engine.has_next_n:
            raise HttpError(400, "this model has no NextN layer, so it cannot do MTP")
        _check_room(len(prompt), max_tokens, n_ctx)
        with engine.context(n_ctx, n_batch, mtp=bool(mtp)) as context:
            arguments = (engine, context, prompt, max_tokens)
            result = with_mtp(*arguments, mtp) if mtp else greedy(*arguments)
        return {**vars(result), "text": engine.text(result.tokens), "prompt_tokens": len(prompt)}

    def _drive(self, fields: Fields) -> Fields:
        engine, prompt, (n_ctx, n_batch) = self._engine, self._prompt(fields), _sizes(fields)
        max_tokens, chunk = _number(fields, "max_tokens", 64, 1, 1 << 20), _number(fields, "chunk", 0, 0, n_batch)
        restore = _number(fields, "restore", 0, 0, max(len(prompt) - 1, 0) if chunk else 0)
        mtp = None if fields.get("mtp") is None else _mtp_options(fields["mtp"])
        if not prompt or not isinstance(fields.get("grammar"), str | None) or (mtp and not engine.has_next_n):
            raise HttpError(400, "it needs a prompt, a grammar that is text, and for MTP a model with a NextN layer")
        for call, is_needed in {"mtp_draft": mtp, "mtp_warm": chunk, "mtp_companion_state_set": restore}.items():
            if is_needed and not hasattr(engine.lib, f"ik_llama_rs_{call}"):
                raise HttpError(501, f"this version of the crate has no {call}")
        _check_room(len(prompt), max_tokens, n_ctx)
        saved = None
        if mtp and restore:
            with engine.context(n_ctx, n_batch, mtp=True) as context:
                saved = driven.saved_after(engine, context, prompt[:restore], mtp, chunk)
        with (
            engine.context(n_ctx, n_batch, bool(mtp)) as context,
            driven.choosing(engine, fields.get("grammar")) as chooser,
        ):
            if mtp:
                row = driven.prefill(engine, context, prompt, mtp, chunk, saved)
                result = driven.drafting(engine, context, chooser, len(prompt), row, max_tokens)
            else:
                result = driven.greedy_under(context, chooser, prompt, max_tokens)
        return {**vars(result), "text": engine.text(result.tokens), "prompt_tokens": len(prompt)}

    def _grammar(self, fields: Fields) -> Fields:
        status, grammar = self._engine.schema_to_grammar(json.dumps(fields.get("schema")))
        if status or not grammar:
            raise HttpError(400, f"the schema cannot be converted (status {status})")
        return {"grammar": grammar}

    def _abi(self, fields: Fields) -> Fields:
        calls, (n_ctx, n_batch) = fields.get("calls"), _sizes(fields)
        if not isinstance(calls, list):
            raise HttpError(400, "calls must be a list")
        with self._engine.context(n_ctx, n_batch, mtp=self._engine.has_next_n) as context:
            script = _Script(self._engine, context, n_ctx, self._prompt)
            return {"results": [script.call(call) for call in calls]}


class _Script:
    """Raw ABI calls on one context. Refuses only the orders of calls that the ABI leaves undefined."""

    def __init__(self, engine: Engine, context: Context, n_ctx: int, prompt: Callable[[Fields], list[int]]) -> None:
        self._engine, self._context, self._n_ctx, self._prompt = engine, context, n_ctx, prompt
        self._used = 0
        self._steppable = False

    def call(self, call: Any) -> Fields:
        fields = _fields(call, ("call", "null", "mtp", "prompt", "cap", "schema"))
        name, null, context = fields.get("call"), fields.get("null", []), self._context
        if name not in _CALLS or not isinstance(null, list) or not isinstance(fields.get("schema"), str | None):
            raise HttpError(400, f"call must be one of {', '.join(_CALLS)}; null a list; schema text or null")
        if name == "json_schema_to_grammar":
            return dict(zip(("status", "grammar"), self._engine.schema_to_grammar(fields.get("schema")), strict=True))
        if name == "mtp_init":
            if context.handle:
                raise HttpError(400, "free the handle before making another")
            return {"handle": context.mtp_init(_mtp_options(fields.get("mtp", {})), null)}
        if name == "mtp_free":
            context.mtp_free()
            self._steppable = False
            return {}
        if name == "mtp_begin":
            prompt = self._prompt(fields)
            if self._used:
                raise HttpError(400, "a context takes one prompt")
            _check_room(len(prompt), 1, self._n_ctx)
            status = context.mtp_begin(prompt, null)
            self._used, self._steppable = max(status, 0), status > 0
            return {"status": status}
        if context.handle and not null and not self._steppable:
            raise HttpError(400, "mtp_step needs a successful mtp_begin, and no failed step since")
        _check_room(self._used, 1, self._n_ctx)
        step = context.mtp_step(_number(fields, "cap", 66, 0, 4096), null)
        self._used += len(step.tokens)
        self._steppable &= step.status in (0, -1)
        return asdict(step)
