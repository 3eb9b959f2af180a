"""Replays the generations of a trace, and gathers every exchange that has drifted."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pinproof.checks.traces.drift import Comparer, Drift, drift_of_numbers
from pinproof.checks.traces.events import is_stream, parse_body, read_events
from pinproof.checks.traces.replies import WRONG_SHAPE, Said, is_greedy, read_choices
from pinproof.checks.traces.store import (
    CHAT,
    COMPLETION,
    EMBEDDINGS,
    RERANK,
    RESPONSES,
    SYSTEMONE,
    TEXT,
    Json,
    Recorded,
)
from pinproof.checks.traces.structure import schema_of, structural_fault
from pinproof.checks.traces.ties import with_logprobs
from pinproof.errors import BadInput
from pinproof.servers.clients import trial
from pinproof.servers.clients.llama import LlamaServer

_LIMITS = ("n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens")
_MUST_STAY = ("usage", "object", "choices", "output", "content", "data", "results", "timings", "tokens_predicted")
_VECTOR_ROUNDING, _QUANTIZED_VECTOR_ROUNDING = 0.02, 0.1


class _Drifted(Exception):
    def __init__(self, drift: Drift) -> None:
        self.drift = drift


def recorded_choices(exchange: Recorded) -> dict[int, Said]:
    try:
        return read_choices(exchange.path, exchange.response, exchange.request)
    except WRONG_SHAPE as error:
        raise BadInput(f"{exchange.where}: the response is not a reply from {exchange.path} ({error!r})") from None


def keys_of(response: Any) -> set[str]:
    events = response if isinstance(response, list) else [response]
    return {key for event in events if isinstance(event, dict) for key, value in event.items() if value is not None}


def is_sampled(exchange: Recorded) -> bool:
    generates = exchange.path not in (EMBEDDINGS, RERANK, SYSTEMONE)
    return generates and exchange.status == 200 and not is_greedy(exchange.request)


def _limited(old: Recorded, was: dict[int, Said]) -> Json:
    """Another sample, and above all the greedy form, could run on to the end of the context."""
    if any(isinstance(old.request.get(key), int) and old.request[key] >= 0 for key in _LIMITS):
        return old.request
    length = max((len(f"{said.thought}{said.text}{said.tool_calls}") for said in was.values()), default=0)
    return old.request | {
        {COMPLETION: "n_predict", RESPONSES: "max_output_tokens"}.get(old.path, "max_tokens"): length + 64
    }


def own_fault(exchange: Recorded) -> Drift | None:
    """What is unsound in a recorded reply itself, so that a replay will fail on the very build that gave it."""
    try:
        saids = read_choices(exchange.path, exchange.response, exchange.request) if is_sampled(exchange) else {}
    except WRONG_SHAPE:
        return Drift("the reply has the wrong shape")
    return next(filter(None, (structural_fault(exchange.request, said, said) for said in saids.values())), None)


@dataclass
class Replay:
    server: LlamaServer
    makes_greedy: bool = False  # whether it sends the greedy forms of sampled requests, in place of the requests
    on_old: Json | None = None  # the greedy forms that OLD gave
    greedy: Json = field(default_factory=dict)  # those of this build, by place
    reused: dict[str, int] = field(default_factory=dict)  # prompt tokens that came from the cache, by file and line
    drifts: list[tuple[str, Drift]] = field(default_factory=list)
    counts: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("replayed", "compared", "sampled", "ties"), 0)
    )

    def take(self, old: Recorded) -> bool:
        """False if it has drifted."""
        self.counts["replayed"] += 1
        try:
            (self._judge_greedy_form if self.makes_greedy else self._judge)(old)
        except _Drifted as found:
            self.drifts.append((old.place, found.drift))
            return False
        return True

    def _judge(self, old: Recorded) -> None:
        if old.status != 200:
            status = self.server.endpoint.send("POST", old.path, old.request).status
            if status != old.status and not status < 500 <= old.status:  # the end of a server's error is no drift
                raise _Drifted(Drift(f"the status is {status}, but {old.status} was recorded"))
            return
        was = recorded_choices(old)
        if old.path in (EMBEDDINGS, RERANK):
            model = self.server.model
            rounding = _VECTOR_ROUNDING if model and not model.quantized else _QUANTIZED_VECTOR_ROUNDING
            now, _ = self._ask(old, old.request, was)
            self._first(drift_of_numbers(was[index], now[index], rounding) for index in was)
        elif is_greedy(old.request):
            now, response = self._ask(old, old.request, was)
            self._compare(old, old.request, was, now)
            self._compare_form(old, response, was, now)
        else:
            self.counts["sampled"] += 1
            request = {"seed": trial.current().seed + 1} | _limited(old, was)
            now, response = self._ask(old, request, was)
            self._first(structural_fault(request, was[index], now[index]) for index in was)
            self._compare_form(old, response, was, now)
        self.counts["compared"] += any(not said.error for said in was.values())

    def _judge_greedy_form(self, old: Recorded) -> None:
        was = recorded_choices(old)
        request = _limited(old, was) | {"temperature": 0}
        now, _ = self._ask(old, request, was)
        self.greedy[old.place] = [asdict(replace(said, cached=None, steps=[])) for said in now.values()]
        self.counts["compared"] += 1
        if before := (self.on_old or {}).get(old.place):
            saids = [Said(**each | {"tool_calls": list(map(tuple, each["tool_calls"]))}) for each in before]
            self._compare(old, request, dict(zip(now, saids, strict=False)), now, " in its greedy form")

    def _ask(self, old: Recorded, request: Json, was: dict[int, Said]) -> tuple[dict[int, Said], Any]:
        reply = self.server.endpoint.send("POST", old.path, request)
        if reply.status != 200:
            said = reply.body[:200].decode(errors="replace")
            raise _Drifted(
                Drift(f"the request is now refused: the status is {reply.status}, but 200 was recorded", said)
            )
        streamed = isinstance(old.response, list) and request.get("stream")
        if streamed and not is_stream(reply.body):
            raise _Drifted(Drift("the reply is no longer a stream", repr(reply.body[:80])))
        if streamed and old.path in (CHAT, TEXT) and not read_events(reply.body).ended:
            raise _Drifted(Drift("the stream does not end with [DONE]"))
        try:
            now = read_choices(old.path, response := parse_body(reply.body), request)
        except WRONG_SHAPE as error:
            raise _Drifted(Drift("the reply has the wrong shape", f"{error!r} in {reply.body[:120]!r}")) from None
        if now.keys() != was.keys() and not any(said.error for said in (*now.values(), *was.values())):
            raise _Drifted(Drift("there is another number of replies", f"{len(now)}, not {len(was)}"))
        if len(now) == 1 and (cached := next(iter(now.values())).cached) is not None:
            self.reused[old.where] = cached
        return {index: now.get(index, Said()) for index in was}, response

    def _compare(
        self, old: Recorded, request: Json, was: dict[int, Said], now: dict[int, Said], form: str = ""
    ) -> None:
        running = trial.current()
        for index in was:

            def again(index: int = index) -> Said | None:
                return with_logprobs(self.server, old.path, request, index)

            comparer = Comparer(lambda: self.server.tolerance, again, schema_of(request) is not None)
            if drift := comparer.drift(was[index], now[index]):
                counted = _prompt_drift(was[index], now[index])
                detail = "; ".join(filter(None, [drift.detail, counted.detail if counted else ""]))
                raise _Drifted(replace(drift, what=drift.what + form, detail=detail))
            for tie in comparer.ties:
                self.counts["ties"] += 1
                running.note_noise(tie.margin)
                running.note_rounding(f"{old.place}: {tie.change}, at a margin of {tie.margin:.4f} nats")
            if comparer.harmless and len(changes := running.evidence.setdefault("changes", [])) < 20:
                changes.append(f"{old.place}: {comparer.harmless[0]}")

    def _compare_form(self, old: Recorded, response: Any, was: dict[int, Said], now: dict[int, Said]) -> None:
        """What a client may read beside the text."""
        if any(said.error for said in was.values()):
            return
        selected = old.request.get("response_fields") or ()
        if gone := sorted(key for key in keys_of(old.response) - keys_of(response) if key in (*_MUST_STAY, *selected)):
            raise _Drifted(Drift(f"the reply no longer has {', '.join(gone)}"))
        events = response if isinstance(response, list) else [response]
        named = {str(event["model"]) for event in events if "model" in event}
        if "model" in keys_of(old.response) and named != {str(old.request.get("model"))}:
            raise _Drifted(Drift("the reply no longer names the request's model", ", ".join(sorted(named))))
        self._first(_prompt_drift(was[index], now[index]) for index in was)

    @staticmethod
    def _first(drifts: Iterable[Drift | None]) -> None:
        if drift := next(filter(None, drifts), None):
            raise _Drifted(drift)


def _prompt_drift(was: Said, now: Said) -> Drift | None:
    if was.prompt_tokens is None or now.prompt_tokens == was.prompt_tokens:
        return None
    counts = f"the prompt takes {now.prompt_tokens} tokens, but took {was.prompt_tokens} when recorded"
    return Drift("the model is given another prompt", counts, now.prompt_tokens)
