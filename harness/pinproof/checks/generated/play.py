"""Plays the steps of a scenario on one build, and gives a case for each."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from pinproof.checks.generated import dialects, routes, rules
from pinproof.checks.generated.ledger import breach, judging, refusal_of
from pinproof.checks.generated.questions import Questioner
from pinproof.checks.generated.scenario import ReplyTo, Request, Scenario, Step
from pinproof.checks.generated.stage import Stage
from pinproof.errors import Crashed, Refused, tag
from pinproof.models import vocabulary
from pinproof.oracles.cases import ADDS_UP, ALIVE, SAME_ANSWER, TAKES_EFFECT, Case
from pinproof.oracles.distances import vector_gap
from pinproof.oracles.prediction import common_prefix
from pinproof.oracles.surface import surface
from pinproof.servers.clients.endpoint import reading
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.engine import Engine

_SECONDS_TO_SETTLE, _SECONDS_TO_SLEEP = 10, 3
_FEW_TOKENS = 8
_FILE = {"filename": "carried.bin"}


def play(engine: Engine, scenario: Scenario) -> list[Case]:
    return _Player(Stage(engine, scenario)).cases()


def busy_slots(server: LlamaServer, query: str = "") -> int:
    """How many are still busy after they have had time to end."""
    deadline = time.monotonic() + _SECONDS_TO_SETTLE
    while (reply := server.endpoint.send("GET", f"/slots{query}")).status == 200:
        with reading(slots := reply.json()):
            if not (busy := sum(bool(slot["is_processing"]) for slot in slots)) or time.monotonic() > deadline:
                return busy
        time.sleep(0.02)
    return 0


class _Player:
    server: LlamaServer

    def __init__(self, stage: Stage) -> None:
        self.stage, self.scenario, self.questioner = stage, stage.scenario, Questioner(stage)
        self._history = ""  # all that earlier steps gave, on which later ones depend
        self._held: tuple[list[int], float] | None = None  # the last prompt and its adapter's scale, where known
        self._counted: dict[str, float] | None = None
        self._has_raced = False

    def cases(self) -> list[Case]:
        start = Case(key="start", sent=str(replace(self.scenario, steps=())))
        with judging(start, " ".join(self.scenario.features)):
            self._start()
        if start.breaches or start.refusal:
            return [start]
        cases = []
        for step in self.scenario.steps:
            case = Case(key=f"step {step.number}", sent=f"{start.sent}\n{step}", racy=self._has_raced)
            case.fields = [each.name for request in step.requests for each in request.fields if not each.is_inert]
            case.documented = all(each.is_documented for request in step.requests for each in request.fields)
            meaning = [name for name in self.stage.flags if surface().flags[name].means or surface().flags[name].field]
            case.basis = tag(
                meaning, [self.questioner.parts(request) for request in step.requests], self.questioner.scale
            )
            with judging(case, " ".join([*self.scenario.features, *step.features])):
                getattr(self, f"_{step.action}")(case, step)
            if case.refusal or step.action != "ask":
                self._held, self._counted = None, None
            self._history = tag(self._history, case.refusal[:8], case.text)
            cases.append(case)
            if self.server.endpoint.spoiled or any(each.failure.is_fatal for each in case.breaches):
                self._restart(case, step)
        self.server.endpoint.kill()
        return cases

    def _start(self) -> None:
        self.server = self.stage.start()
        self.questioner.scale = float("--lora-init-without-apply" not in self.stage.flags)

    def _restart(self, case: Case, step: Step) -> None:
        self.server.endpoint.kill()
        self._start()

    def _ask(self, case: Case, step: Step) -> None:
        (request,) = step.requests
        before = self._counted or (self._counters() if step is self.scenario.steps[0] else None)
        if not (mine := self._served(case, request)):
            return
        said = mine.said
        self.questioner.replies[step.number] = said.texts[0] if len(said.texts) == 1 else ""
        self._judge(case, mine)
        may_sleep = "--sleep-idle-seconds" in self.stage.flags
        if not may_sleep and len(said.texts) == 1 and "prompt_n" in said.timings and said.prompt_tokens:
            case.state = tag(self.stage.flags, self._history, self.server.properties["total_slots"], self._context)
            case.reused = said.prompt_tokens - said.timings["prompt_n"]
            if self.scenario.speculation and self.stage.is_exact:
                case.drafts = [said.timings.get(name, 0) for name in ("draft_n", "draft_n_accepted")]
        self._reuse(case, mine)
        self._counted = self._counters()
        if (
            before
            and self._counted
            and not self._is_too_large(request, said.prompt_tokens)
            and len(said.texts) == 1
            and "prompt_n" in said.timings
        ):
            self._metrics(case, before, said)

    def _served(self, case: Case, request: Request) -> rules.Exchange | None:
        """A refusal is sound if the input is odd or does not fit, or if a plain server refuses it too."""
        try:
            return self.questioner.ask(self.server, request)
        except Refused as refusal:
            if refusal.status in (400, 404):
                case.refusal = refusal_of(refusal)
                case.documented &= not self._is_too_large(request)
            if {"n", "n_cmpl"}.intersection(case.fields):
                busy_slots(self.server)  # its other choices end after the reply, and a crash then is this step's
            elif refusal.status == 400 and case.documented:
                with suppress(Refused):
                    self.questioner.ask(self.stage.reference(), request)
                    breach(
                        case,
                        SAME_ANSWER,
                        f"refused: {refusal.failure.code}",
                        f"a plain server serves it, but: {refusal.said}",
                    )
            if not case.refusal:
                raise
        return None

    def _is_too_large(self, request: Request, counted: int | None = None) -> bool:
        parts = self.questioner.parts(request)
        size = max(sum(len(part) if isinstance(part, str) else 0 if counted else 100 for part in parts), counted or 0)
        return size + request.length + self.scenario.draft_length + 4 >= self._context

    @property
    def _context(self) -> int:
        return min(
            self.scenario.context, int(self.stage.flags.get("--kv-unified-per-slot", 1 << 20)), self.server.context_size
        )

    def _judge(self, case: Case, mine: rules.Exchange) -> None:
        said = mine.said
        case.text, case.firm = " | ".join(said.texts), None if self.stage.is_exact else 0
        rules.takes_effect(case, mine)
        rules.adds_up(case, mine)
        case.seen |= {"usage": [said.prompt_tokens, said.generated], "ending": said.cut} if self.stage.is_exact else {}
        if self._is_too_large(mine.request, said.prompt_tokens):
            return
        if mine.request.dialect == "infill" and (
            self._context < 1024 or "--batch-size" in self.stage.flags or mine.body.get("input_extra")
        ):
            return  # it takes as much of its input as these sizes allow
        try:
            reference = self.questioner.reference(mine.request)
        except Refused:
            return
        rules.same_answer(case, mine, reference)
        case.firm = reference.firm
        if reference.said.steps:
            case.numbers, case.tolerance = [round(each, 4) for each in reference.said.steps[0]], 2 * reference.tolerance

    def _reuse(self, case: Case, mine: rules.Exchange) -> None:
        """With one slot, what a prompt shares with the last one is not evaluated again."""
        request, timings, flags, held = mine.request, mine.said.timings, self.stage.flags, self._held
        is_plain = not (request.has_images or request.dialect == "infill" or self._is_too_large(request))
        tokens = [vocabulary.BOS, *vocabulary.tokenize(str(self.questioner.parts(request)[0]))]
        caches = mine.body.get("cache_prompt") is not False and not flags.keys() & {
            "--no-cache-prompt",
            "--sleep-idle-seconds",
        }
        scale = self.questioner.scale_of(request)
        self._held = (tokens, scale) if is_plain and caches and self.scenario.slots == 1 else None
        keeps_all = self.stage.model.can_cut_back or "--swa-full" in flags
        if held and self._held and held[1] == scale and keeps_all and "prompt_n" in timings:
            due, reused = min(common_prefix(held[0], tokens), len(tokens) - 1), len(tokens) - timings["prompt_n"]
            if reused < due - _FEW_TOKENS:
                breach(case, TAKES_EFFECT, "reuse", f"it shares {due} tokens with the last prompt, and reuses {reused}")

    def _counters(self) -> dict[str, float]:
        text = self.server.endpoint.send("GET", "/metrics").body.decode(errors="replace")
        found = re.findall(r"llamacpp:(prompt_tokens|tokens_predicted)_total (\d+)", text)
        return {} if "--sleep-idle-seconds" in self.stage.flags else {name: float(count) for name, count in found}

    def _metrics(self, case: Case, before: dict[str, float], said: dialects.Said) -> None:
        """A server may count a reply a moment after it has sent it."""
        wanted = {"prompt_tokens": said.timings["prompt_n"], "tokens_predicted": said.timings["predicted_n"]}
        for wait in (0.01, 0.1, 0):
            if (grown := {name: count - before[name] for name, count in (self._counted or {}).items()}) == wanted:
                return
            time.sleep(wait)
            self._counted = self._counters()
        breach(case, ADDS_UP, "metrics", f"/metrics has grown by {grown}, and the reply counts {wanted}")

    def _call(self, case: Case, step: Step) -> None:
        routes.call(case, self.server.endpoint, step.requests[0])

    def _erase(self, case: Case, step: Step) -> None:
        self.server.endpoint.post("/slots/0?action=erase", {})

    def _adapt(self, case: Case, step: Step) -> None:
        if "--lora" in self.stage.flags:
            self.server.endpoint.post("/lora-adapters", [{"id": 0, "scale": float(step.detail)}])
            self.questioner.scale = float(step.detail)

    def _carry(self, case: Case, step: Step) -> None:
        """A slot that is saved, and restored where nothing was, serves the next prompt as the live one did."""
        (first,), endpoint, (sequel, where) = step.requests, self.server.endpoint, step.detail.split()
        target = self.server.properties["total_slots"] - 1 if where == "other" else 0
        if sequel == "empty":
            endpoint.post("/slots/0?action=erase", {})
        else:
            self.questioner.replies[step.number] = self.questioner.ask(self.server, first, id_slot=0).said.texts[0]
        endpoint.post("/slots/0?action=save", _FILE)
        second = replace(first, parts=(*first.parts, ReplyTo(step.number), "so")) if sequel == "extended" else first
        live = self.questioner.ask(self.server, second, id_slot=0).said
        # After this the slot has no checkpoint of the prompt, as in a new server.
        self.questioner.ask(self.server, replace(first, parts=("Fog",), length=1), id_slot=target, cache_prompt=False)
        endpoint.post(f"/slots/{target}?action=erase", {})
        endpoint.post(f"/slots/{target}?action=restore", _FILE)
        mine = self.questioner.ask(self.server, second, id_slot=target)
        self._judge(case, mine)
        evaluated = [each.timings["prompt_n"] for each in (mine.said, live)]
        if evaluated[0] > evaluated[1] + _FEW_TOKENS and "--sleep-idle-seconds" not in self.stage.flags:
            said = "after a restore it evaluates {} tokens, and {} in the live slot".format(*evaluated)
            breach(case, SAME_ANSWER, "reuse", said)

    def _resume(self, case: Case, step: Step) -> None:
        """A stream that is asked for again is the same stream."""
        name = f"step-{step.number}"
        mine = self.questioner.ask(self.server, step.requests[0], {"X-Conversation-Id": name})
        self._judge(case, mine)
        again = self.server.endpoint.send("GET", f"/v1/stream?conv_id={name}&from=0")
        if (
            again.status != 404
            and (texts := dialects.read("chat", again.accepted().body, True).texts) != mine.said.texts
        ):
            breach(case, SAME_ANSWER, "replayed-stream", f"it is replayed as {texts!r}, and was {mine.said.texts!r}")

    def _idle(self, case: Case, step: Step) -> None:
        """The routes that are documented to let a server sleep are polled, as a monitor does."""
        if "--sleep-idle-seconds" not in self.stage.flags:
            return
        paths = [name.partition(" ")[2] for name, route in surface().routes.items() if route.lets_sleep]
        for _ in range(10 * _SECONDS_TO_SLEEP):
            replies = {path: self.server.endpoint.send("GET", path) for path in paths}
            if replies["/props"].accepted().json().get("is_sleeping"):
                return
            time.sleep(0.1)
        breach(case, TAKES_EFFECT, "sleep", f"it does not sleep while {', '.join(paths)} are polled")

    def _together(self, case: Case, step: Step) -> None:
        self._has_raced = case.racy = True
        delay = int(step.detail.partition(" ")[0] or 0) / 1000

        def ask(index: int) -> rules.Exchange | None:
            time.sleep(index * delay)
            return self._served(case, step.requests[index])

        with ThreadPoolExecutor(len(step.requests)) as pool:
            for mine in filter(None, list(pool.map(ask, range(len(step.requests))))):
                self._judge(case, mine)

    def _leave(self, case: Case, step: Step) -> None:
        self._has_raced = case.racy = True
        (request,) = step.requests
        self.server.endpoint.send("POST", request.route.partition(" ")[2], self.questioner.body(request), until=b"\n\n")

    def _rest(self, case: Case, step: Step) -> None:
        if busy := busy_slots(self.server):
            breach(case, ALIVE, "busy", f"{busy} of its slots stay busy")
        self._ask(case, step)

    def _embed(self, case: Case, step: Step) -> None:
        (request,), tolerance = step.requests, 0.002 if self.stage.is_exact else 0.05
        texts, path = [str(part) for part in request.parts], request.route.partition(" ")[2]
        body = dialects.vector_body(request.dialect, texts, {each.name: each.value for each in request.fields})
        got = dialects.read_vectors(request.dialect, self.server.endpoint.send("POST", path, body).accepted().body)
        if len(got) != min(len(texts), body.get("top_n") or len(texts)):
            breach(case, ADDS_UP, "vectors", f"{len(texts)} inputs get {len(got)} results")
        meant = {
            each.name: each.value
            for each in request.fields
            if not (each.is_inert or surface().fields[each.name].neutral)
        }
        for index, vector in sorted(got.items()):
            alone = dialects.vector_body(request.dialect, [texts[index]], meant)
            with suppress(Refused, Crashed):
                reply = self.stage.reference().endpoint.send("POST", path, alone).accepted()
                (wanted,) = dialects.read_vectors(request.dialect, reply.body).values()
                if (gap := vector_gap(vector, wanted)) > tolerance and abs(vector[0] - wanted[0]) > tolerance / 100:
                    return breach(
                        case, SAME_ANSWER, "vector", f"input {index} is {gap:.3f} of its length from a plain server's"
                    )
            case.numbers += [round(each / max(1, *map(abs, vector)), 5) for each in vector[:3]]
        case.tolerance = tolerance
        return None
