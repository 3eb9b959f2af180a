"""Draws a run's scenarios from the table of routes, fields and flags."""

import itertools
import random
from functools import cache
from typing import Any

from pinproof.checks.generated.drawing import Deck, all_pairs, seeded
from pinproof.checks.generated.scenario import Given, Image, Part, ReplyTo, Request, Scenario, Step
from pinproof.models import vocabulary
from pinproof.models.probes import weights
from pinproof.models.probes.embedders import WORDS
from pinproof.oracles.surface import surface

# A name is a model, its projector, and a kind of speculation. The names are the same for every seed.
_TEXT = {
    "attention": "plain plain plain draft ngram-simple ngram-cache ngram-map-k ngram-map-k4v ngram-mod",
    "hybrid": "plain plain draft mtp mtp mtp ngram-cache ngram-simple",
    "sliding": "plain plain plain draft ngram-map-k",
    "attention_mtp": "mtp ngram-mod",
    "convolution": "plain draft ngram-map-k4v",
    "attention+bare": "plain plain draft",
    "hybrid+grid": "plain draft mtp",
    "hybrid+bare": "mtp",
    "sliding+wide": "plain",
    "gemma4+wide": "plain",
}
_VECTORS = dict.fromkeys(("attention", "sliding"), "embeddings " * 4) | {"encoder": "embeddings embeddings rerank"}
_DIALECTS = ("completion", "completion", "text", "chat", "chat", "responses", "messages")
_SETTINGS = {
    "slots": (1, 2, 4, None),
    "unified": ("", "--kv-unified", "--no-kv-unified"),
    "context": (256, 1024, 1024),
    "adapter": ("", "", "--lora", "--control-vector"),
    "rounding": ("", "", "", "--flash-attn", "--cache-type-k"),
    "draft_length": (2, 3, 6),
}
_MOVES = (
    "fresh",
    "trim",
    "again",
    "extend",
    "extend",
    "extend",
    "append",
    "fork",
    "fork",
    "return",
    "return",
    "count",
    "cycle",
)
_INTERLUDES = ("idle", *("carry", "carry", "carry", "erase", "restart", "resume", "infill", "overflow") * 3)
_ASKS, _FLAGS, _CALLS = 10, 2, 1


def _numbered(setups: dict[str, str]) -> list[tuple[str, str, str]]:
    rows = []
    for model, kinds in setups.items():
        for kind, same in itertools.groupby(kinds.split()):
            rows += [(f"{model}.{kind}.{index}", model, kind) for index, _ in enumerate(same, 1)]
    return rows


_SWEEPS = [f"fields.{index}" for index in range(1, 7)]
NAMES = [*(name for name, _, _ in (*_numbered(_TEXT), *_numbered(_VECTORS))), *_SWEEPS]


def traits(name: str) -> list[str]:
    """What a user's stack must have, to meet what the scenario of that name finds."""
    model, kind = name.split(".")[:2]
    found = {
        "state": model.startswith(("hybrid", "sliding", "convolution", "gemma4")),
        "images": "+" in model,
        "vectors": kind in ("embeddings", "rerank"),
        "speculation": kind.startswith(("draft", "mtp", "ngram")),
    }
    return [trait for trait, has in found.items() if has]


@cache
def _cycle() -> str:
    """The characters in the order of the probes' table, which a probe tends to go on with and a drafter foresees."""
    tensors = weights.draft().tensors
    scores = tensors["token_embd.weight"] @ tensors["output.weight"].T
    tokens = itertools.accumulate(vocabulary.ALPHABET, lambda token, _: int(scores[token].argmax()))
    return vocabulary.detokenize(tokens)


class _Dealer:
    def __init__(self, draw: random.Random) -> None:
        self.draw, table = draw, surface()
        self.settings = Deck(all_pairs(_SETTINGS, draw), draw)
        self.flags = Deck([(name, str(value)) for name, flag in table.flags.items() for value in flag.values], draw)
        given = (Given(name, value, kind) for name, field in table.fields.items() for kind, value in field.values)
        self.fields = Deck(given, draw)
        shapes = itertools.product(_DIALECTS, (False, True), (1, 1, 1, 2), (False, True))
        self.shapes = Deck(shapes, draw)
        self.moves, self.interludes = Deck(_MOVES, draw), Deck(_INTERLUDES, draw)
        self.endings = Deck(("together", "together", "crowd", "leave", ""), draw)
        drawn = (name for name, each in table.routes.items() if not each.by and each.speaks in ("", "tokenize"))
        self.calls = Deck([*drawn, *["POST /tokenize"] * 4], draw)
        self.carries = Deck(itertools.product(("again", "again", "extended", "empty"), ("same", "other")), draw)
        self.routes = Deck(table.routes, draw)
        poolings = [*itertools.product(("mean", "other"), ("--kv-unified", "--no-kv-unified"))]
        self.poolings = {model: Deck(poolings, draw) for model in _VECTORS}

    def route(self, dialect: str) -> str:
        return self.routes.deal(lambda name: surface().routes[name].speaks == dialect)

    def given(self, dialect: str, count: int) -> tuple[Given, ...]:
        """A dialect with few fields would otherwise have them all in every request."""
        fields = surface().fields
        count = count if dialect in ("completion", "text", "chat") else self.draw.randint(0, 1)
        dealt = [self.fields.deal(lambda card: dialect in fields[card.name].on) for _ in range(count)]
        return tuple({each.name: each for each in dealt}.values())

    def text(self, least: int, most: int) -> str:
        length, start = self.draw.randint(least, most), self.draw.randrange(len(_cycle()))
        if self.draw.random() < 0.5:
            return (_cycle() * (2 + most // 95))[start : start + length]
        return "".join(self.draw.choices("abcdefghijklmnopqrstuvwxyz   .", k=length))


class _Author:
    """Writes one scenario of text."""

    def __init__(self, dealer: _Dealer, model: str, speculation: str, is_first: bool) -> None:
        """The first scenario of a model has one slot and little else, which is where most is known of its cache."""
        self.is_first = is_first
        self.dealer, self.draw, self.speculation = dealer, dealer.draw, speculation
        self.model, _, self.projector = model.partition("+")
        self.settings: dict[str, Any] = dealer.settings.deal() | (
            {"slots": 1, "adapter": "", "rounding": ""} if is_first else {}
        )
        self.steps: list[Step] = []
        self.asked: list[tuple[int, tuple[Part, ...]]] = []
        self.flags: dict[str, str] = {}

    def scenario(self) -> Scenario:
        self._choose_flags()
        interludes = {self.draw.randrange(_ASKS): self.dealer.interludes.deal() for _ in range(2)}
        start = self.dealer.text(20, 40)
        for _ in range(2 * self.is_first):
            self._add("ask", Request("POST /completion", (start, self.dealer.text(50, 90))))
        for index in range(_ASKS):
            if index in interludes:
                self._interlude(interludes[index])
            request = self._request(self._prompt(self.dealer.moves.deal() if index else "fresh"))
            self._add("ask", request)
            self.asked.append((len(self.steps), request.parts))
        for sequel in ("again", "extended", "empty") if self.is_first else ():
            self._add("carry", Request("POST /completion", (self.dealer.text(70, 110),)), detail=f"{sequel} same")
        for _ in range(_CALLS):
            route = self.dealer.calls.deal()
            self._add("call", Request(route, fields=self.dealer.given("tokenize", 1) * route.endswith("/tokenize")))
        self._ending(self.dealer.endings.deal())
        self._add("rest", Request("POST /completion", (self.dealer.text(8, 16),)))
        sizes = {name: self.settings[name] for name in ("slots", "context", "draft_length")}
        flags = tuple(sorted(self.flags.items()))
        return Scenario(self.model, tuple(self.steps), flags, self.speculation, projector=self.projector, **sizes)

    def _choose_flags(self) -> None:
        traits = {"", self.model, "vision" * bool(self.projector), "speculation" * bool(self.speculation)}
        traits |= {"stateful"} if self.model in ("hybrid", "sliding", "convolution", "gemma4") else set()
        traits |= {"text"} if self.model != "gemma4" else set()
        chosen = [
            self.settings["unified"],
            self.settings["rounding"] * (not self.projector),
            self.settings["adapter"] * ("text" in traits),
        ]
        chosen += ["--swa-full"] * (self.model == "sliding" and (self.is_first or self.draw.random() < 0.3))
        self.flags = {name: str(self.draw.choice(surface().flags[name].values)) for name in chosen if name}

        def fits(card: tuple[str, str]) -> bool:
            rivals = (word for word in ("unified", "control") if any(word in name for name in self.flags))
            return surface().flags[card[0]].on in traits and not any(word in card[0] for word in rivals)

        self.flags |= dict(self.dealer.flags.deal(fits) for _ in range(0 if self.is_first else _FLAGS))
        if "--lora" in self.flags and self.draw.random() < 0.2:
            self.flags["--lora-init-without-apply"] = ""

    def _add(self, action: str, *requests: Request, detail: str = "") -> None:
        self.steps.append(Step(len(self.steps) + 1, action, requests, detail))

    def _piece(self) -> tuple[Part, ...]:
        if self.projector and self.draw.random() < 0.6:
            images = [Image(self.draw.randint(1, 3)) for _ in range(self.draw.randint(1, 3))]
            return (*images, self.dealer.text(4, 12))
        return (self.dealer.text(6, 30),)

    def _prompt(self, move: str) -> tuple[Part, ...]:
        """How a prompt stands to earlier ones decides what a cache does with it."""
        if move == "fresh" or len(self.asked[-1][1]) > 9:
            return (self.dealer.text(12, 70), *self._piece())
        (step, last), earlier = self.asked[-1], self.draw.choice(self.asked[-5:])[1]
        if move == "trim" and isinstance(end := last[-1], str) and end[3:] and "<|" not in end:
            return (*last[:-1], end[: -self.draw.randint(1, 3)])
        if move in ("fork", "trim"):
            return (*earlier[: self.draw.randint(1, max(len(earlier) - 1, 1))], *self._piece())
        counting, cycling = (*earlier[:2], vocabulary.want("count")), (*earlier[:2], _cycle()[:40] * 2, _cycle()[:12])
        extended = (*last, ReplyTo(step), *self._piece())
        others = {"again": last, "return": earlier, "append": (*last, *self._piece()), "extend": extended}
        return {**others, "count": counting, "cycle": cycling}[move]

    def _request(self, parts: tuple[Part, ...], plain: bool = False) -> Request:
        with_images = any(isinstance(part, Image) for part in parts)
        dialect, stream, choices, sampled = self.dealer.shapes.deal(lambda card: card[0] == "chat" or not with_images)
        fields = self.dealer.given(dialect, 0 if plain else self.draw.choice((0, 1, 1, 2, 2)))
        if choices > 1 and self.settings["slots"] != 1 and dialect in ("completion", "text", "chat") and not plain:
            fields = (*(each for each in fields if each.name not in ("n", "n_cmpl")), Given("n", choices))
        if "--lora" in self.flags and dialect != "messages" and self.draw.random() < 0.8:
            fields += (Given("lora", [{"id": 0, "scale": self.draw.choice((0, 0, 1, 1, 0.5))}]),)
        samples = any(surface().fields[each.name].samples for each in fields if each.name != "lora")
        seed = self.draw.randrange(100) if (samples or sampled) and dialect != "messages" else None
        return Request(self.dealer.route(dialect), parts, fields, stream, seed, self.draw.choice((1, 2, *range(6, 15))))

    def _interlude(self, kind: str) -> None:
        text = (self.dealer.text(30, 110),)
        if kind == "carry":
            self._add(kind, Request("POST /completion", text), detail=" ".join(self.dealer.carries.deal()))
        elif kind == "resume":
            self._add(kind, Request("POST /v1/chat/completions", text, stream=True))
        elif kind == "infill":
            self._add("ask", Request("POST /infill", text, self.dealer.given(kind, 1), self.draw.random() < 0.5))
        elif kind == "overflow":
            self.settings = self.settings | {"context": 256}
            request = self._request((self.dealer.text(236, 262),))
            self._add("ask", Request(request.route, request.parts, request.fields, request.stream, length=30))
        elif kind == "erase" and "--lora" in self.flags:
            self._add("adapt", detail=str(self.draw.choice((0, 0.5))))
        else:
            self.flags |= {"--sleep-idle-seconds": "1"} if kind == "idle" else {}
            self._add(kind)

    def _ending(self, kind: str) -> None:
        """What races comes last, since the state that it leaves is not the same in every run."""
        if kind == "together":
            prompts = [self._prompt(self.draw.choice(("return", "fork", "fresh"))) for _ in range(3)]
            self._add(
                kind,
                *(self._request(each, plain=True) for each in prompts),
                detail=f"{self.draw.choice((0, 5))} ms apart",
            )
        elif kind == "crowd":
            self.settings = self.settings | {"context": 256, "slots": self.draw.choice((None, None, 2))}
            self._add(
                "together", *(Request("POST /completion", (self.dealer.text(100, 120),), length=60) for _ in range(3))
            )
        elif kind == "leave":
            self._add(
                kind,
                Request(
                    self.dealer.route(self.draw.choice(_DIALECTS)), (self.dealer.text(8, 30),), (), True, length=200
                ),
            )


def _of_vectors(dealer: _Dealer, model: str, serves: str) -> Scenario:
    draw, steps = dealer.draw, list[Step]()
    pooling, unified = dealer.poolings[model].deal()
    pooling = "rank" if serves == "rerank" else pooling.replace("other", draw.choice(("last", "cls", "none")))
    for number in range(1, 7):
        dialect = serves if serves == "rerank" else draw.choice(["embedding"] + ["vectors"] * (pooling != "none"))
        texts = tuple(" ".join(draw.choices(WORDS, k=draw.randint(1, 4))) for _ in range(draw.randint(1, 4)))
        steps.append(Step(number, "embed", (Request(dealer.route(dialect), texts, dealer.given(dialect, 1)),)))
    flags = {"--pooling": pooling, "--ubatch-size": draw.choice(("32", "64", "512"))}
    flags[unified] = ""
    return Scenario(
        model, tuple(steps), tuple(sorted(flags.items())), serves=serves, slots=draw.choice((2, 2, 3, 4, 4, 4))
    )


def _sweeps(dealer: _Dealer) -> dict[str, Scenario]:
    """Each value of each field once, with no other beside it."""
    requests = []
    for name, field in surface().fields.items():
        for kind, value in field.values if set(field.on) & {*_DIALECTS, "infill"} else ():
            dialect = dealer.draw.choice([each for each in field.on if each in (*_DIALECTS, "infill")])
            seed = dealer.draw.randrange(100) if field.samples and dialect != "messages" else None
            prompt, stream = (dealer.text(4, 8) * 2,), dealer.draw.random() < 0.3
            requests.append(Request(dealer.route(dialect), prompt, (Given(name, value, kind),), stream, seed, 6))
    shares = {name: enumerate(requests[index :: len(_SWEEPS)], 1) for index, name in enumerate(_SWEEPS)}
    return {
        name: Scenario("attention", tuple(Step(number, "ask", (each,)) for number, each in share), slots=2)
        for name, share in shares.items()
    }


@cache
def drawn(seed: int, turn: int = 0) -> dict[str, Scenario]:
    """By name. The thorough profile takes more turns."""
    dealer = _Dealer(seeded("scenarios", seed, turn))
    texts = {
        name: _Author(dealer, model, kind.replace("plain", ""), name.endswith("plain.1") and "+" not in name).scenario()
        for name, model, kind in _numbered(_TEXT)
    }
    return (
        texts
        | _sweeps(dealer)
        | {name: _of_vectors(dealer, model, serves) for name, model, serves in _numbered(_VECTORS)}
    )
