"""Whether a real build enforces a user's grammar or schema, and whether their lazy trigger fires."""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

import hypothesis
from hypothesis.errors import HypothesisException

from pinproof.checks.strategies import shortest_utf8
from pinproof.config.spec import Spec
from pinproof.errors import BadInput, Crashed, Inconclusive, Refused, Unsupported, Violation
from pinproof.models.probes.named import probe_with_tokens
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.derive import edge_cases
from pinproof.oracles.gbnf.recognise import assert_in_grammar, first_misfit
from pinproof.oracles.gbnf.syntax import Grammar
from pinproof.oracles.schemas import JSON_GRAMMAR, schema_judge
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.clients.trial import as_control
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.launch import Launch
from pinproof.servers.targets.resources import Resources

_PROMPTS = ["Once upon a time there was", "1, 2, 3,", "def main():", "Q: Why?\nA:"]
_SAMPLES = 40
Finding = tuple[str, str]  # ok, warning, error or unverified; and the text
_STRAY = "~@^|\n\x01"


def try_on_build(spec: Spec, text: str, grammar: Grammar, pattern: str | None) -> list[Finding]:
    try:
        trigger = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise BadInput(f"--trigger is not a regular expression: {error}") from None
    return _tried(
        spec,
        lambda engine: [
            _enforcement(engine, text, grammar, spec.seed),
            *([_firing(engine, text, grammar, trigger)] if trigger else []),
        ],
    )


def try_schemas(spec: Spec, schemas: dict[str, Any]) -> list[Finding]:
    return _tried(spec, lambda engine: [_schema_enforcement(engine, *each, spec.seed) for each in schemas.items()])


def _tried(spec: Spec, trials: Callable[[Engine], list[Iterator[Finding]]]) -> list[Finding]:
    findings: list[Finding] = []
    with closing(Resources(spec)) as resources:
        if not resources.engines:
            raise BadInput("there is no llama-server to try it on; pass --llama PIN")
        engine = resources.engines[0]
        if engine.attached and not spec.allow_crashes:
            raise BadInput("a grammar can crash a server, and this one is attached by URL; pass --allow-crashes")
        for trial in trials(engine):
            try:
                findings.extend(trial)
            except Violation as violation:
                findings.append(("error", f"on {engine.pin}, {violation}"))
            except (Inconclusive, Unsupported) as doubt:
                findings.append(("unverified", str(doubt)))
            engine.host.pool.end_check(suspect=False)
    return findings


def _schema_enforcement(engine: Engine, name: str, schema: Any, seed: int) -> Iterator[Finding]:
    """Samples of a model that knows no JSON. It is pushed, more or less hard, toward the ends of strings and lists."""
    server, fault, finished = engine.server(), schema_judge(schema, name), 0
    with as_control():
        server.complete(_PROMPTS[0], 8, json_schema={"enum": ["yes"]}, n_probs=0)
    marks = {mark: server.tokenize(f"a{mark}")[-1] for mark in '"}],-'}
    # So hot a probe would write bytes that make no character, which some builds answer with an error.
    plain = [[byte, -300] for byte in range(0x80, 0x100)] + shortest_utf8(server) if shortest_utf8(server) else []
    for index in range(_SAMPLES):
        chance = random.Random(seed + index)
        bias = [
            [token, chance.choice([0, 8, 16]) if mark in ",-" else chance.choice([12, 18, 40])]
            for mark, token in marks.items()
        ]
        sampling: dict[str, Any] = {
            "temperature": 5,
            "top_k": 0,
            "top_p": 1,
            "min_p": 0,
            "seed": seed + index,
            "n_probs": 0,
        }
        try:
            reply = server.complete(
                _PROMPTS[index % len(_PROMPTS)],
                600,
                json_schema=schema,
                logit_bias=plain + bias,
                **sampling,
            )
        except Refused as refusal:
            raise Violation(f"{name} is refused: {refusal}") from None
        if not _can_start(parse_grammar(JSON_GRAMMAR), reply.text.rstrip("\ufffd")):
            raise Violation(f"{name} is not enforced: the reply {reply.text[:80]!r} is not JSON")
        if reply.stop == "eos" and (reason := fault(reply.text)):
            raise Violation(
                f"{name} is not enforced: the reply {' '.join(reply.text.split())[:160]!r} breaks it: {reason}"
            )
        finished += reply.stop == "eos"
    if finished < _SAMPLES // 4:
        raise Inconclusive(
            f"only {finished} of {_SAMPLES} samples reached the end of {name}, so enforcement cannot be shown"
        )
    yield "ok", f"{engine.pin} enforces it: {finished} samples fit {name}"


def _can_start(grammar: Grammar, text: str) -> bool:
    return first_misfit(grammar, text) in (None, len(text))


def _enforcement(engine: Engine, text: str, grammar: Grammar, seed: int) -> Iterator[Finding]:
    server, telling, written = engine.server(), 0, ""
    # A grammar such as [^\n]* allows nearly anything, so one run is pushed toward a character that it forbids.
    pushed = [[server.tokenize(f"a{stray}")[-1], 50] for stray in _STRAY if not _can_start(grammar, stray)][:1]
    for index, prompt in enumerate(_PROMPTS):
        bias = shortest_utf8(server) + (pushed if index == 0 else [])
        sampling: dict[str, Any] = {"seed": seed + index, "temperature": 0.8, "n_probs": 0, "logit_bias": bias}
        telling += not _can_start(grammar, server.complete(prompt, 48, **sampling).text)
        reply = server.complete(prompt, 48, grammar=text, **sampling)
        assert_in_grammar(reply.text.rstrip("\ufffd"), grammar, finished=reply.stop == "eos")
        written += reply.text
    if not written:
        raise Inconclusive("every reply under the grammar is empty, so enforcement cannot be shown")
    if not telling:
        raise Inconclusive("the model keeps to this grammar without it, so enforcement cannot be shown")
    yield "ok", f"{engine.pin} enforces it"


def _trigger_text(grammar: Grammar, trigger: re.Pattern[str]) -> tuple[str, int] | None:
    """A short text that fires the trigger, and the place in it from which the grammar applies."""

    def handover(text: str) -> int | None:
        found = trigger.search(text)
        start = found and found.start(next((i for i, group in enumerate(found.groups(), 1) if group), 0))
        return start if found and start is not None and text[start:] and _can_start(grammar, text[start:]) else None

    starts = {case[:length] for case in edge_cases(grammar)[:300] for length in range(1, 40)}
    texts = [text for text in sorted(starts, key=lambda each: (len(each), each)) if trigger.search(text)][:20]
    with suppress(HypothesisException, NotImplementedError):
        matches, settings = (
            hypothesis.strategies.from_regex(trigger, fullmatch=True),
            hypothesis.settings(database=None),
        )
        if all(handover(text) is None for text in texts):
            found = hypothesis.find(
                matches, lambda text: handover(text) is not None, settings=settings, random=random.Random(0)
            )
            texts.append(found)
    return next(((text, start) for text in texts if (start := handover(text)) is not None), None)


def _firing(engine: Engine, text: str, grammar: Grammar, trigger: re.Pattern[str]) -> Iterator[Finding]:
    if engine.attached:
        raise Unsupported("the trigger is tried on a model of our own, which an attached server does not run")
    if not (found := _trigger_text(grammar, trigger)):
        yield "error", "the trigger matches no start of a string of the grammar, so it never fires on a good reply"
        return
    opening, start = found
    strays = [opening + stray for stray in _STRAY if not _can_start(grammar, opening[start:] + stray)]
    model, tokens = probe_with_tokens(opening, *strays[:1])
    lazy: dict[str, Any] = {
        "grammar": text,
        "grammar_lazy": True,
        "grammar_triggers": [{"type": 2, "value": trigger.pattern}],
    }
    server = LlamaServer(engine.start(Launch(model)), lambda server: 0)

    def written(token: int) -> str:
        return server.complete(
            _PROMPTS[0], 6, logit_bias=[*shortest_utf8(server), [token, 200]], n_probs=0, **lazy
        ).text

    try:
        if _can_start(grammar, (opening * 6)[start:]):
            raise Inconclusive(f"the grammar allows {opening!r} over and over, so a firing cannot be told from none")
        if not _can_start(grammar, (reply := written(tokens[0]))[start:].rstrip("\ufffd")):
            raise Violation(f"the trigger did not fire on {opening!r}: the model went on to write {reply[:80]!r}")
        yield "ok", f"the trigger fires on {opening!r}"
        try:
            for token in tokens[1:]:
                written(token)
        except Violation as failure:
            effect = "aborts the server" if isinstance(failure, Crashed) else "fails the request"
            yield "warning", f"a token such as {strays[0]!r}, which fires the trigger and breaks the grammar, {effect}"
    finally:
        server.endpoint.remove()
