"""The general rules, for one reply of text."""

import json
import re
from dataclasses import dataclass

from pinproof.checks.generated.dialects import LIMITS, Said
from pinproof.checks.generated.ledger import breach
from pinproof.checks.generated.scenario import Request
from pinproof.errors import Violation
from pinproof.models import vocabulary
from pinproof.oracles.cases import ADDS_UP, SAME_ANSWER, TAKES_EFFECT, Case
from pinproof.oracles.dialect import shared_length
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.recognise import assert_in_grammar
from pinproof.oracles.schemas import schema_judge
from pinproof.oracles.turns import Json

_JSON_START = re.compile(r'\s*(`|[\[{"]|$)')


@dataclass(frozen=True)
class Exchange:
    request: Request
    body: Json
    said: Said


@dataclass(frozen=True)
class Reference:
    said: Said
    firm: int | None  # characters before its first near-tie
    tolerance: float
    is_random: bool = False


def firm_length(said: Said, margin: float) -> int | None:
    """Of a greedy reply that no sampler has bent."""
    at = 0
    for step, width in zip(said.steps, said.widths, strict=True):
        if len(step) > 1 and step[0] - step[1] < margin:
            return at
        at += width
    return None if at >= len(said.texts[0]) else at


def same_answer(case: Case, mine: Exchange, reference: Reference) -> None:
    got, wanted, is_greedy = mine.said, reference.said, not reference.is_random
    if None not in (got.prompt_tokens, wanted.prompt_tokens) and got.prompt_tokens != wanted.prompt_tokens:
        said = f"it counts {got.prompt_tokens} tokens of prompt, and a plain server {wanted.prompt_tokens}"
        breach(case, ADDS_UP, "prompt-tokens", said)
    if (gap := _first_gap(got, wanted)) > 2 * reference.tolerance:
        return breach(case, SAME_ANSWER, "text", f"its first logprobs are {gap:.2f} nats from a plain server's")
    # A chat parser may drop white space, and each choice of a sampled request has a seed of its own.
    trim = str.strip if mine.request.dialect in ("chat", "responses", "messages") else str
    texts, plain = [trim(text) for text in got.texts], trim(wanted.texts[0])
    for text in texts if is_greedy else [max(texts, key=lambda text: shared_length(text, plain))]:
        if text != plain:
            if (
                reference.firm is None
                or shared_length(text, plain) + len(wanted.texts[0]) - len(plain) < reference.firm
            ):
                breach(
                    case,
                    SAME_ANSWER,
                    "short-text" if plain.startswith(text) else "text",
                    f"it gives {text!r}, and a plain server {plain!r}",
                )
            return None
    if (is_greedy or len(texts) == 1) and reference.firm is None:
        if got.generated != len(texts) * (wanted.generated or 0):
            said = f"it counts {got.generated} new tokens in {len(texts)} choices; a plain one has {wanted.generated}"
            breach(case, ADDS_UP, "new-tokens", said)
        if None not in (got.cut, wanted.cut) and got.cut != wanted.cut:
            breach(
                case,
                SAME_ANSWER,
                "ending",
                f"it says that it was{' not' * (not got.cut)} cut by a limit; a plain server does not",
            )
    return None


def _first_gap(got: Said, wanted: Said) -> float:
    """Of the likeliest two first tokens, where both replies give them."""
    pairs = zip(got.steps[0][:2], wanted.steps[0], strict=False) if got.steps and wanted.steps else ()
    return sum(abs(one - other) for one, other in pairs) if got.widths[:1] == wanted.widths[:1] else 0


def takes_effect(case: Case, mine: Exchange) -> None:
    """By what the request itself says, since a plain server could ignore it too."""
    body, said = mine.body, mine.said
    limits = [body[name] for name in LIMITS if (body.get(name) or 0) > 0]
    if len(limits) == 1 and (said.generated or 0) > limits[0] * len(said.texts):
        breach(case, TAKES_EFFECT, "limit", f"it asks for {limits[0]} tokens, and gets {said.generated}")
    wanted = [body[name] for name in ("n", "n_cmpl") if (body.get(name) or 0) > 0]
    if len(wanted) == 1 and len(said.texts) != wanted[0]:
        breach(case, TAKES_EFFECT, "choices", f"it asks for {wanted[0]} choices, and gets {len(said.texts)}")
    stops = body.get("stop") or body.get("stop_sequences") or []
    if word := next((word for word in stops for text in said.texts if word and word in text), None):
        breach(case, TAKES_EFFECT, "stop", f"the stop word {word!r} is in the reply {said.texts!r}")
    if (
        fault := _broken_constraint(body, said, finished=said.cut is False and not (stops or body.get("n_indent")))
    ) is not None:
        case.held = not fault
        if fault:
            breach(case, TAKES_EFFECT, "constraint", fault)


def _broken_constraint(body: Json, said: Said, finished: bool) -> str | None:
    """None if there is no constraint."""
    wanted = body.get("response_format") or {}
    schema = body.get("json_schema") or wanted.get("json_schema", {}).get("schema")
    schema = {"type": "object"} if wanted.get("type") == "json_object" else schema
    grammar = None if body.get("grammar_lazy") else body.get("grammar")
    if bool(grammar) == bool(schema) or body.get("ignore_eos"):
        return None
    for text in (each.removesuffix(vocabulary.EOS_TEXT) for each in said.texts if each):  # as --special shows it
        if grammar:
            try:
                assert_in_grammar(text, parse_grammar(grammar), finished=finished)
            except Violation as fault:
                return str(fault)
        elif not _JSON_START.match(text) or (
            finished and schema_judge(schema)(text.strip().strip("`").removeprefix("json"))
        ):
            return f"the reply {text!r} does not fit {json.dumps(schema)}"
    return ""


def adds_up(case: Case, mine: Exchange) -> None:
    said, timings, request = mine.said, mine.said.timings, mine.request
    untrimmed = [f" {text} " for text in said.texts]  # a chat parser may take a token's space away
    scripted = any(piece in text for piece in (*vocabulary.SCRIPT_TOKENS, "[unused", "<|") for text in untrimmed)
    is_trimmed = any(mine.body.get(name) for name in ("stop", "stop_sequences", "n_indent"))
    least = (
        0 if scripted or is_trimmed else sum(len(vocabulary.tokenize(text)) for text in said.texts if text.isascii())
    )
    is_silent = request.dialect == "completion" and not (any(said.texts) or request.fields)
    if is_silent and said.cut and (said.generated or 0) > 3:
        breach(case, ADDS_UP, "no-text", f"it counts {said.generated} new tokens, and has no text")
    if said.generated is None or not said.prompt_tokens:
        breach(case, ADDS_UP, "no-usage", "it does not count its tokens")
    elif said.total not in (None, said.prompt_tokens + said.generated):
        breach(
            case, ADDS_UP, "total", f"its total of {said.total} tokens is not {said.prompt_tokens} + {said.generated}"
        )
    elif said.generated < least:
        breach(case, ADDS_UP, "new-tokens", f"it counts {said.generated} new tokens for {said.texts!r}")
    if len(said.texts) == 1 and "cache_n" in timings and timings["cache_n"] + timings["prompt_n"] != said.prompt_tokens:
        told = (
            f"{timings['cache_n']} reused and {timings['prompt_n']} evaluated tokens are not its {said.prompt_tokens}"
        )
        breach(case, ADDS_UP, "cache_n", told)
    if timings.get("draft_n_accepted", 0) > timings.get("draft_n", 0):
        breach(
            case, ADDS_UP, "drafts", f"{timings['draft_n_accepted']} of {timings.get('draft_n')} drafts were accepted"
        )
    if request.stream and said.pieces < 2 and len(said.texts[0].strip()) > 7 and not request.fields:
        breach(case, ADDS_UP, "stream", f"the text {said.texts[0]!r} came in one event")
