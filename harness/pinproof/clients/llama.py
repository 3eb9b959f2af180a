"""llama-server, in llama.cpp's dialect and in ik's."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pinproof.clients import ik_dialect
from pinproof.clients.endpoint import Endpoint, reading, stream_events
from pinproof.errors import Inconclusive, Refused, Violation
from pinproof.models import vocabulary
from pinproof.oracles.prediction import CANDIDATES, Prediction

Prompt = str | Sequence[int]


@dataclass
class Completion(Prediction):
    cached_tokens: int = 0
    evaluated_tokens: int = 0
    drafts: int = 0
    accepted_drafts: int = 0
    truncated: bool = False
    slot: int = 0
    raw: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def rejected_drafts(self) -> int:
        return self.drafts - self.accepted_drafts


def _candidates(step: dict[str, Any]) -> dict[int, float]:
    if "top_probs" in step:
        return {entry["id"]: math.log(entry["prob"]) for entry in step["top_probs"] if entry["prob"]}
    return {entry["id"]: float(entry["logprob"]) for entry in step.get("top_logprobs", ())}


def read_completion(reply: Any) -> Completion:
    with reading(reply):
        timings, steps = reply["timings"], reply.get("completion_probabilities") or []
        prompt_tokens, evaluated = int(reply["tokens_evaluated"]), int(timings["prompt_n"])
        stops = [kind for kind in ("eos", "word", "limit") if reply.get(f"stopped_{kind}")]
        return Completion(
            tokens=list(reply.get("tokens") or [step["id"] for step in steps]),
            candidates=[_candidates(step) for step in steps],
            text=reply["content"] + "",
            stop=reply.get("stop_type") or (stops[0] if stops else "none"),
            prompt_tokens=prompt_tokens,
            generated=int(reply["tokens_predicted"]),
            cached_tokens=int(timings.get("cache_n", prompt_tokens - evaluated)),
            evaluated_tokens=evaluated,
            drafts=int(timings.get("draft_n", 0)),
            accepted_drafts=int(timings.get("draft_n_accepted", 0)),
            truncated=bool(reply.get("truncated")),
            slot=int(reply.get("id_slot", 0)),
            raw=reply,
        )


class LlamaServer:
    """Requests are greedy unless they say otherwise. Keyword arguments are /completion's own fields."""

    def __init__(self, endpoint: Endpoint, tolerance: Callable[["LlamaServer"], float]) -> None:
        self.endpoint, self._tolerance = endpoint, tolerance
        self.model = endpoint.model
        self._tokens_by_piece: dict[bytes, int] = {}

    @cached_property
    def tolerance(self) -> float:
        """In nats: how far two sound computations of one logprob differ on this model."""
        return self._tolerance(self)

    @cached_property
    def properties(self) -> dict[str, Any]:
        return dict(self.endpoint.get("/props"))

    @property
    def context_size(self) -> int:
        with reading(self.properties):
            return int(self.properties["default_generation_settings"]["n_ctx"])

    def tokenize(self, text: str, start: bool = False) -> list[int]:
        """With `start`, as the start of a prompt: BOS is added if the model wants it."""
        if self.model and self.model.is_probe:
            return [vocabulary.BOS] * start + vocabulary.tokenize(text)
        reply = self.endpoint.post("/tokenize", {"content": text, "add_special": start})
        with reading(reply):
            return list(reply["tokens"])

    @cached_property
    def speaks_ik(self) -> bool:
        """llama.cpp keeps the sampling defaults one level further down."""
        return "temperature" in (self.properties.get("default_generation_settings") or {})

    def _logged_drafts(self, past: tuple[int, int] | None = None) -> tuple[int, int]:
        """Drafts accepted and made so far. Older ik servers count them in their log alone."""
        speculates = self.endpoint.command and ik_dialect.SPECULATION_FLAGS.intersection(self.endpoint.command.argv)
        if not (speculates and self.speaks_ik):
            return 0, 0
        deadline = time.monotonic() + 0.5  # the line follows the reply, and there is none if nothing was drafted
        while True:
            counts = ik_dialect.logged_drafts(self.endpoint.instance.log())
            if counts != past or time.monotonic() > deadline:
                return counts
            time.sleep(0.02)

    def _token_of(self, piece: bytes) -> int:
        if self.model and self.model.is_probe:
            return ik_dialect.probe_token(piece)
        if piece not in self._tokens_by_piece:
            tokens = self.tokenize(piece.decode(errors="replace"))
            self._tokens_by_piece[piece] = tokens[0] if len(tokens) == 1 else ik_dialect.stand_in(piece)
        return self._tokens_by_piece[piece]

    def translated(self, reply: Any) -> Any:
        """A /completion reply or stream event, with its token probabilities in llama.cpp's dialect."""
        with reading(reply):
            return ik_dialect.translate(reply, self._token_of)

    def request(self, prompt: Prompt, max_tokens: int, **fields: Any) -> dict[str, Any]:
        if any(isinstance(token, int) and token < 0 for token in prompt):
            raise Inconclusive("the server gives no token ids, and one of its tokens cannot be told from its text")
        greedy = {"temperature": 0, "cache_prompt": True, "return_tokens": True, "n_probs": CANDIDATES}
        return {"prompt": prompt, "n_predict": max_tokens, **greedy, **fields}

    def complete(self, prompt: Prompt, max_tokens: int = 12, timeout: float | None = None, **fields: Any) -> Completion:
        def resume(forced: list[int]) -> Completion:
            tokens = self.tokenize(prompt, start=True) if isinstance(prompt, str) else list(prompt)
            return self.complete(tokens + forced, max_tokens - len(forced), timeout, **fields)

        body = self.request(prompt, max_tokens, **fields)
        if for_tokens_only := not body["n_probs"] and self.speaks_ik:
            body["n_probs"] = 1  # its only way to say which tokens it wrote
        accepted, made = self._logged_drafts()
        result = read_completion(self.translated(self.endpoint.post("/completion", body, timeout)))
        if not result.drafts:
            accepted_now, made_now = self._logged_drafts(past=(accepted, made))
            result.accepted_drafts, result.drafts = accepted_now - accepted, made_now - made
        result.resume, result.source = resume, "the other run"
        if for_tokens_only:
            result.candidates = []
        elif len(result.candidates) != len(result.tokens):  # held back with a stop word or half a character
            result.candidates = self._aligned(result)
        return result

    @staticmethod
    def _aligned(result: Completion) -> list[dict[int, float]]:
        listed = [step.get("id") for step in result.raw.get("completion_probabilities") or []]
        pairs = enumerate(zip(listed, result.tokens, strict=False))
        return result.candidates[: next((index for index, (one, other) in pairs if one != other), len(listed))]

    def cold(self, prompt: Prompt, max_tokens: int = 12, **fields: Any) -> Completion:
        """The answer with nothing reused, to compare others with."""
        result = self.complete(prompt, max_tokens, **{**fields, "cache_prompt": False})
        if result.cached_tokens:
            raise Violation(f"cache_prompt is false, yet {result.cached_tokens} tokens were reused")
        result.source, result.tolerance = "the cold run", self.tolerance
        return result

    def stepwise(self, prompt: list[int], max_tokens: int) -> Prediction:
        """Greedy generation by one request for each token, which leaves speculation nothing to do."""
        steps: list[Completion] = []
        while len(steps) < max_tokens and not (steps and steps[-1].stop == "eos"):
            steps.append(self.complete(prompt + [step.tokens[0] for step in steps], 1))
        tokens, text = [step.tokens[0] for step in steps], "".join(step.text for step in steps)
        candidates = [step.candidates[0] if step.candidates else {} for step in steps]
        ending = steps[-1].stop, len(prompt), len(tokens)
        return Prediction(tokens, candidates, text, *ending, source="the stepwise run", tolerance=self.tolerance)

    def must_refuse(self, what: str, prompt: Prompt, **fields: Any) -> None:
        """The request gets HTTP 400."""
        try:
            reply = self.complete(prompt, 8, **fields)
        except Refused as refusal:
            if refusal.status != 400:
                raise Violation(f"{what} should get HTTP 400, but got {refusal}") from None
        else:
            raise Violation(f"{what} was silently dropped: HTTP 200 with the unconstrained text {reply.text!r}")

    def stream(self, prompt: Prompt, max_tokens: int = 12, **fields: Any) -> list[dict[str, Any]]:
        body = self.request(prompt, max_tokens, stream=True, **fields)
        return list(
            map(self.translated, stream_events(self.endpoint.send("POST", "/completion", body).accepted().body))
        )

    def cancel_stream(self, prompt: Prompt, **fields: Any) -> None:
        """Start a long stream and hang up after its first token."""
        body = self.request(prompt, 300, stream=True, ignore_eos=True, **fields)
        self.endpoint.send("POST", "/completion", body, until=b"\n\n").accepted()

    def slot_action(self, action: str, file_name: str = "", slot: int = 0) -> dict[str, Any]:
        return dict(self.endpoint.post(f"/slots/{slot}?action={action}", {"filename": file_name}))
