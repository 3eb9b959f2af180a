"""Turns a request of a scenario into what is sent: to the server under test, and to its reference."""

import json
from dataclasses import dataclass, field

from pinproof.checks.generated import dialects, rules
from pinproof.checks.generated.dialects import LIMIT, LIMITS
from pinproof.checks.generated.scenario import Image, ReplyTo, Request
from pinproof.checks.generated.stage import Stage
from pinproof.oracles.surface import DEFAULT, RequestField, surface
from pinproof.oracles.turns import Json
from pinproof.servers.clients.llama import LlamaServer

_HOT = 4  # a probe is sure of itself at any usual temperature
_ON_COMPLETION = {"stop_sequences": "stop", **dict.fromkeys(LIMITS, "n_predict")}
_NEEDS_ITS_ROUTE = ("response_format", "json_schema", "grammar")  # a chat may wrap what these constrain
_CHATS = ("chat", "responses", "messages")
_MAKE_RANDOM = ("temperature", "dynatemp_range", "xtc_probability", "mirostat")
EXACT = 0.01  # nats


def _entry(name: str) -> RequestField:
    return surface().fields.get(name, RequestField())


@dataclass
class Questioner:
    stage: Stage
    replies: dict[int, str] = field(default_factory=dict)  # by step
    scale: float = 1  # of the adapter, where a request gives none

    def parts(self, request: Request) -> list[str | Image]:
        """With neighbouring texts joined."""
        parts: list[str | Image] = [f"{self.stage.scenario.salt}>"]
        for part in request.parts:
            part = self.replies.get(part.step, "") if isinstance(part, ReplyTo) else part
            parts[-1:] = (
                [parts[-1] + part] if isinstance(part, str) and isinstance(parts[-1], str) else [parts[-1], part]
            )
        return parts

    def _sampling(self, request: Request) -> Json:
        sampling = {"temperature": 0} if request.seed is None else {"temperature": _HOT, "seed": request.seed}
        return {LIMIT: request.length, **sampling, **request.beside}

    def body(self, request: Request) -> Json:
        fields = self._sampling(request) | ({"n_probs": 2} if request.dialect == "completion" else {})
        # A null takes nothing away that the step relies on.
        fields |= {
            each.name: each.value
            for each in request.fields
            if each.value is not None or each.name not in ("temperature", "seed")
        }
        return dialects.body_for(request.dialect, self.parts(request), fields, request.stream)

    def ask(
        self, server: LlamaServer, request: Request, headers: dict[str, str] | None = None, **more: object
    ) -> rules.Exchange:
        body = self.body(request) | more
        reply = server.endpoint.send("POST", request.route.partition(" ")[2], body, headers=headers).accepted()
        return rules.Exchange(request, body, dialects.read(request.dialect, reply.body, request.stream))

    def scale_of(self, request: Request) -> float:
        given = next((each.value[0]["scale"] for each in request.fields if each.name == "lora"), self.scale)
        return given if "--lora" in self.stage.flags else 0

    def reference(self, request: Request) -> rules.Reference:
        """The same question with nothing that must not matter: cold, whole, and on /completion if it can be."""
        fields, scale = self._meant(request), self.scale_of(request)
        is_wrapped = request.dialect in _CHATS and bool(fields.keys() & _NEEDS_ITS_ROUTE)
        dialect, path = request.dialect, request.route.partition(" ")[2]
        if not (request.has_images or dialect == "infill" or is_wrapped or len(fields.keys() & LIMITS) > 1):
            dialect, path = "completion", "/completion"
            fields = {_ON_COMPLETION.get(name, name): value for name, value in fields.items()}
        cold = {"cache_prompt": False, "n_probs": 2} | ({"lora": [{"id": 0, "scale": scale}]} if scale else {})
        server = self.stage.reference(with_adapter=bool(scale))
        reply = server.endpoint.send(
            "POST", path, dialects.body_for(dialect, self.parts(request), fields | cold, False)
        )
        said = dialects.read(dialect, reply.accepted().body, stream=False)

        tolerance = EXACT if self.stage.is_exact else max(server.tolerance, 0.15)
        is_random = any(fields.get(name) for name in _MAKE_RANDOM)
        if said.steps and not (is_random or fields.keys() - {LIMIT, "temperature", "n_predict"}):
            return rules.Reference(said, rules.firm_length(said, 2 * tolerance), tolerance)
        # What a chat's parser makes of a constrained reply that is cut short is for `chat` to judge.
        is_moot = (is_wrapped and said.cut) or (is_random and self._resamples(request)) or not self.stage.is_exact
        return rules.Reference(said, 0 if is_moot else None, tolerance, is_random)

    def _meant(self, request: Request) -> Json:
        """The fields that decide the answer, with the defaults that the scenario's flags set."""
        flags = ((surface().flags[name].field, value) for name, value in self.stage.flags.items())
        defaults = {name: json.loads(value) for name, value in flags if name}
        fields = defaults | self._sampling(request)
        for each in request.fields:
            is_felt = not each.is_inert or (each.kind == DEFAULT and each.name in defaults)
            if is_felt and not (_entry(each.name).neutral or each.name in ("n", "n_cmpl", "lora")):
                fields[each.name] = each.value
        return fields

    def _resamples(self, request: Request) -> bool:
        by_flag = any(surface().flags[name].resamples for name in self.stage.flags)
        return by_flag or any(_entry(each.name).resamples and each.value for each in request.fields)
