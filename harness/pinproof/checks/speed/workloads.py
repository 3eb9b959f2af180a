"""What is timed. Each function shows that its feature engages, and gives an action of constant cost."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pinproof.checks.assertions import engaged
from pinproof.checks.speed.ratio import Action
from pinproof.checks.strategies import filler
from pinproof.errors import Unsupported
from pinproof.oracles.agreement import FIVE_QUESTIONS, long_state
from pinproof.servers.clients.ik import Generation
from pinproof.servers.clients.llama import Completion
from pinproof.servers.targets.deployment import Deployment
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.own_proxy import OwnProxy
from pinproof.servers.targets.pool import is_large
from pinproof.servers.targets.subjects import Ik, Jev
from pinproof.system import resources

_STORY = "The ferry left a quiet harbour before dawn, while seven old sailors counted their nets"
_OPENINGS = [_STORY, _STORY[::-1], f"{_STORY}. {_STORY}. The", "def total(prices):", "1, 2, 3, 4, 6, 1, 2, 3,", "Dear"]
_CLIENTS = 4
_PLAIN: dict[str, Any] = {"n_probs": 0, "ignore_eos": True}


def _length(target: Engine | Ik) -> int:
    """Tokens to generate: enough for the engine to outweigh HTTP, few enough for a real model."""
    return 16 if target.host.model_under_test or target.attached else 64


def step(engine: Engine, trace_tokens: int, warm: bool) -> Action:
    """One step of an agent: a trace whose last 16 tokens are new."""
    server = engine.server()
    trace = filler(server, trace_tokens + 32)
    prompts = itertools.cycle([trace[:-32] + trace[-32:-16], trace[:-32] + trace[-16:]])

    def action() -> Any:
        return server.complete(next(prompts), 4, cache_prompt=warm, **_PLAIN)

    action()
    engaged(not warm or action().cached_tokens > trace_tokens // 2, "the cache was not hit")
    return action


def generation(engine: Engine, grammar: str = "none") -> Action:
    """With a `lazy` grammar that waits for its trigger, an `eager` one, or `none`."""
    isa = (resources.SUBJECTS / "llmos" / "isa.gbnf").read_text(encoding="utf-8")
    modes: dict[str, dict[str, Any]] = {
        "none": {},
        "eager": {"grammar": isa.replace("root ::=", "root ::= char{999}\nwhole ::=")},  # inside a long string
        "lazy": {"grammar": isa, "grammar_lazy": True, "grammar_triggers": [{"type": 2, "value": r'\{"op"'}]},
    }
    # Newer builds refuse ignore_eos beside a grammar.
    action = partial(engine.server().complete, _STORY, _length(engine), n_probs=0, **modes[grammar])
    engaged(action().generated == _length(engine), "the generation ended early")
    return action


def decoding(target: Engine | Ik, mtp: bool) -> Action:
    """Greedy or MTP decoding on a model with a NextN layer."""
    model = None if target.host.model_under_test else "hybrid"
    action: Callable[[], Any]
    if isinstance(target, Ik):
        driver = target.driver(model, mtp=mtp)
        action = partial(driver.generate, driver.tokenize(_STORY), _length(target), {"n_max": 3} if mtp else None)
    else:
        server = target.server(model, speculation="mtp" if mtp else None)
        action = partial(server.complete, _STORY, _length(target), **_PLAIN)
    engaged(not mtp or action().accepted_drafts, "no draft was accepted")
    return action


def deployment_of(engine: Engine) -> Deployment | None:
    line = engine.host.spec.main_line
    return Deployment(engine, line) if line and not engine.attached else None


def several_clients(engine: Engine) -> Action:
    """Four clients generate at once: under the user's launch line, or else on four slots."""
    deployment = deployment_of(engine)
    if deployment and deployment.line.generates and not is_large(engine.launch_under(deployment.line).model):
        server = deployment.server
    else:  # two servers of a large deployment may not fit side by side
        server = engine.server_like(slots=_CLIENTS, context=512)
    generate = partial(server.complete, max_tokens=_length(engine) // 2, **_PLAIN)

    def action() -> object:
        with ThreadPoolExecutor(_CLIENTS) as clients:
            return list(clients.map(generate, [f"{index}. {_STORY}" for index in range(_CLIENTS)]))

    return action


def drafted_share(target: Engine | Ik) -> float:
    """How much of some greedy replies came from accepted drafts: under the user's line if it speculates, else MTP."""
    model = None if target.host.model_under_test else "hybrid"
    runs: list[Completion] | list[Generation]
    if isinstance(target, Ik):
        driver = target.driver(model)
        runs = [driver.generate(driver.tokenize(prompt), _length(target), {"n_max": 3}) for prompt in _OPENINGS]
    else:
        deployment = deployment_of(target)
        server = deployment.server if deployment and deployment.line.speculates else None
        server = server or target.server_like(model, speculation="mtp")
        runs = [server.complete(prompt, _length(target), **_PLAIN) for prompt in _OPENINGS]
        if target.attached and not any(run.drafts for run in runs):
            raise Unsupported("the attached server does not speculate")
    return sum(run.accepted_drafts for run in runs) / sum(run.generated for run in runs)


def judging(jev: Jev, questions: int, clients: int = 1) -> Action:
    """Each client asks about a state that the proxy has not seen."""
    proxy, asked, serial = jev.proxy(), dict(list(FIVE_QUESTIONS.items())[:questions]), itertools.count(1000)
    text = long_state(0)[:300] if proxy.model and proxy.model.is_probe else long_state(0)  # a probe's tokens are bytes
    salt = id(serial) % 9000 + 1000
    return lambda: proxy.ask_together([(f"{next(serial)} {salt} {text}", asked) for _ in range(clients)])


_OF_A_PROXY: dict[str, Callable[[Any], Action]] = {
    "one question": partial(judging, questions=1),
    "five questions": partial(judging, questions=5),
}
GATED: dict[type, dict[str, Callable[[Any], Action]]] = {
    Engine: {
        "cold step": partial(step, trace_tokens=384, warm=False),
        "warm step": partial(step, trace_tokens=384, warm=True),
        "generation": generation,
        "eager grammar": partial(generation, grammar="eager"),
        "lazy grammar": partial(generation, grammar="lazy"),
        "MTP": partial(decoding, mtp=True),
        "four clients": several_clients,
    },
    Jev: _OF_A_PROXY,
    OwnProxy: _OF_A_PROXY,
    Ik: {"greedy": partial(decoding, mtp=False), "MTP": partial(decoding, mtp=True)},
}
