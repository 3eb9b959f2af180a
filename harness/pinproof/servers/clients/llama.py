"""llama-server, in llama.cpp's dialect and in ik's."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pinproof.errors import TOKENS, Inconclusive, Refused, Unsupported, Violation
from pinproof.models import vocabulary
from pinproof.oracles.prediction import CANDIDATES, Prediction, common_prefix
from pinproof.servers.clients import ik_dialect, trial
from pinproof.servers.clients.endpoint import Endpoint, reading, stream_events

Prompt = str | Sequence[int]
_CONTROL = "Once upon a time"
SOUND_FIELDS: dict[str, Any] = {
    "grammar": 'root ::= "yes" | "no"',
    "json_schema": {"enum": ["yes", "no"]},
    "grammar_triggers": [{"type": 2, "value": "yes!"}],
}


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


def streamed_prediction(events: list[dict[str, Any]]) -> Prediction:
    """What a stream has sent so far. It says nothing of the prompt, and counts as cut by a limit."""
    with reading(events):
        sent = [event for event in events if not event.get("stop")]
        steps = [step for event in sent for step in event["completion_probabilities"]]
        text = "".join(event["content"] for event in sent)
        return Prediction([step["id"] for step in steps], list(map(_candidates, steps)), text, "limit", 0, len(steps))


class LlamaServer:
    """Requests are greedy unless they say otherwise. Keyword arguments are /completion's own fields."""

    def __init__(self, endpoint: Endpoint, tolerance: Callable[["LlamaServer"], float]) -> None:
        self.endpoint, self._tolerance = endpoint, tolerance
        self.model = endpoint.model
        self._tokens_by_piece: dict[bytes, int] = {}
        self._counts_drafts = False  # in its replies
        self._on_probe = bool(self.model and self.model.is_probe)
        endpoint.control = lambda: self.complete(_CONTROL, 4, cache_prompt=False)

    @property
    def tolerance(self) -> float:
        """In nats: how far two sound computations of one logprob differ on this model."""
        return self._tolerance(self)

    @property
    def patience(self) -> float:
        """Seconds after which a request for one token will never be answered."""
        return 2 if self._on_probe else 15

    @property
    def counting_cue(self) -> str:
        """After it, the model writes a reply that every drafter foresees. Empty where none is known."""
        return vocabulary.want("count") if self._on_probe else ""

    @property
    def can_cut_back(self) -> bool:
        """Whether the end of a cached sequence can be dropped at will."""
        return self.model is None or self.model.can_cut_back

    @property
    def saves_slots(self) -> bool:
        """An attached server's disk is not ours to write on."""
        return self.endpoint.command is not None

    def require_speculation(self, reply: Completion) -> None:
        """A server that we started with speculation must draft. One that is attached need not have any."""
        if self.endpoint.command is None and not reply.drafts:
            raise Unsupported("the attached server does not speculate")

    def can_write(self, text: str) -> bool:
        """A real vocabulary may lack some bytes."""
        return self._on_probe or self.endpoint.post("/detokenize", {"tokens": self.tokenize(text)})["content"].endswith(
            text
        )

    @cached_property
    def properties(self) -> dict[str, Any]:
        return dict(self.endpoint.get("/props"))

    @property
    def context_size(self) -> int:
        with reading(self.properties):
            return int(self.properties["default_generation_settings"]["n_ctx"])

    def tokenize(self, text: str, start: bool = False) -> list[int]:
        """With `start`, as the start of a prompt: BOS is added if the model wants it."""
        if self._on_probe:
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
        if self._counts_drafts or not (speculates and self.speaks_ik):
            return 0, 0
        deadline = time.monotonic() + 0.5  # the line follows the reply, and there is none if nothing was drafted
        while True:
            counts = ik_dialect.logged_drafts(self.endpoint.instance.log())
            if counts != past or time.monotonic() > deadline:
                return counts
            time.sleep(0.02)

    def _token_of(self, piece: bytes) -> int:
        if self._on_probe:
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
        body = self.request(prompt, max_tokens, **fields)
        if for_tokens_only := not body["n_probs"] and self.speaks_ik:
            body["n_probs"] = 1  # its only way to say which tokens it wrote
        accepted, made = self._logged_drafts()
        result = read_completion(self.translated(self.endpoint.post("/completion", body, timeout)))
        self._counts_drafts |= bool(result.drafts)
        if not self._counts_drafts:
            accepted_now, made_now = self._logged_drafts(past=(accepted, made))
            result.accepted_drafts, result.drafts = accepted_now - accepted, made_now - made
        result.resume, result.source = partial(self._resumed, prompt, max_tokens, timeout, fields), "the other run"
        if for_tokens_only:
            result.candidates = []
        elif len(result.candidates) != len(result.tokens):  # held back with a stop word or half a character
            listed = [step.get("id") for step in result.raw.get("completion_probabilities") or []]
            result.candidates = result.candidates[: common_prefix(listed, result.tokens)]
        self._require_substance(result, body, logprobs=bool(body["n_probs"]) and not for_tokens_only)
        return result

    def _resumed(
        self, prompt: Prompt, max_tokens: int, timeout: float | None, fields: dict[str, Any], forced: list[int]
    ) -> Completion:
        tokens = self.tokenize(prompt, start=True) if isinstance(prompt, str) else list(prompt)
        return self.complete(tokens + forced, max_tokens - len(forced), timeout, **fields)

    def together(self, prompts: list[list[int]], max_tokens: int) -> list[Completion]:
        """The tokens for prompts of different lengths. One request queues them at once, so they surely overlap."""
        fields = {"n_probs": 0}
        if self.speaks_ik:  # which answers a list in another form
            with ThreadPoolExecutor(len(prompts)) as pool:
                return list(pool.map(lambda prompt: self.complete(prompt, max_tokens, None, **fields), prompts))
        body = self.request([], max_tokens, **fields) | {"prompt": prompts}
        with reading(replies := self.endpoint.post("/completion", body)):
            # Some builds swap the indexes, which suites/wire reports once.
            by_length = {each.prompt_tokens: each for each in map(read_completion, replies)}
            results = [by_length[len(prompt)] for prompt in prompts]
        for prompt, result in zip(prompts, results, strict=True):
            result.resume = partial(self._resumed, prompt, max_tokens, None, fields)
            self._require_substance(result, body, logprobs=False)
        return results

    def _require_substance(self, result: Completion, body: dict[str, Any], logprobs: bool) -> None:
        """An empty reply fits any grammar and equals any other, so no check may be handed one."""
        if body["n_predict"] and not result.generated:
            raise Violation("the reply is empty: no token was generated", code="empty-reply")
        if body.get("stop") or body.get("n_indent"):  # text and logprobs are then held back
            return
        # On another model, a few tokens could all be control tokens, or half a character.
        printable = all(token in vocabulary.ALPHABET for token in result.tokens) and self._on_probe
        if not result.text and result.generated and (printable or len(set(result.tokens)) > 3):
            raise Violation(
                f"the reply is empty, although {result.generated} tokens were generated", code="empty-reply"
            )
        # Drafted tokens may come without candidates, which one check is about; the end token may too.
        due = 1 if result.drafts else max(result.generated - (result.stop == "eos"), 1)
        given = sum(map(bool, result.candidates))
        if logprobs and result.text and result.text.isascii() and given < due:
            raise Violation(
                f"n_probs was asked for, but only {given} of {result.generated} tokens have logprobs",
                code="logprobs-missing",
            )

    def cold(self, prompt: Prompt, max_tokens: int = 12, **fields: Any) -> Completion:
        """The answer with nothing reused, to compare others with."""
        result = self.complete(prompt, max_tokens, **{**fields, "cache_prompt": False})
        if result.cached_tokens:
            said = f"cache_prompt is false, yet {result.cached_tokens} tokens were reused"
            raise Violation(said, code="cache-overused", size=result.cached_tokens, unit=TOKENS)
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

    def must_refuse(self, what: str, prompt: Prompt, control: dict[str, Any] | None = None, **fields: Any) -> None:
        """The request gets HTTP 400, and it is served with the sound values of `control` in place of its own."""
        with trial.as_control():
            sound = {key: value for key, value in SOUND_FIELDS.items() if key in fields}
            self.complete(prompt, 8, **fields | sound | (control or {}))
        try:
            reply = self.complete(prompt, 8, **fields)
        except Refused as refusal:
            if refusal.status != 400:
                raise Violation(
                    f"{what} should get HTTP 400, but got {refusal}", code=f"status-{refusal.status}"
                ) from None
        else:
            raise Violation(
                f"{what} was silently dropped: HTTP 200 with the unconstrained text {reply.text!r}",
                code="constraint-dropped",
            )

    def stream(self, prompt: Prompt, max_tokens: int = 12, **fields: Any) -> list[dict[str, Any]]:
        body = self.request(prompt, max_tokens, stream=True, **fields)
        events = stream_events(self.endpoint.send("POST", "/completion", body).accepted().body)
        if not events or not events[-1].get("stop"):
            raise Violation(f"the stream ends after {len(events)} events, with no last one", code="stream-unfinished")
        held_back = fields.get("stop") or events[-1].get("stop_type") == "eos"
        due = max_tokens > (0 if self._on_probe else 3) and not held_back
        if due and not any(event.get("content") for event in events):
            raise Violation("the stream is empty: none of its events has any text", code="empty-reply")
        return list(map(self.translated, events))

    def cancel_stream(self, prompt: Prompt, **fields: Any) -> None:
        """Start a long stream and hang up after its first token."""
        body = self.request(prompt, 300, stream=True, ignore_eos=True, **fields)
        self.endpoint.send("POST", "/completion", body, until=b"\n\n").accepted()

    def slot_action(self, action: str, file_name: str = "", slot: int = 0) -> dict[str, Any]:
        return dict(self.endpoint.post(f"/slots/{slot}?action={action}", {"filename": file_name}))
