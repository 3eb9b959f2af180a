"""Turns, tools and pairs of chat options, on one template."""

import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pinproof.checks.chat.answers import Answer
from pinproof.checks.chat.cases import object_schema
from pinproof.checks.chat.rig import SLOT, Chat, assert_turn
from pinproof.checks.generated.drawing import Deck, all_pairs
from pinproof.checks.generated.ledger import Ledger
from pinproof.errors import Violation
from pinproof.oracles.cases import Case
from pinproof.oracles.dialect import TAG, Script
from pinproof.oracles.rendering import Underivable
from pinproof.oracles.schemas import schema_judge
from pinproof.oracles.turns import Call, Json, Tool, Turn

_FACTORS = {
    "wish": ("call", "thought-and-call", "unclosed-thought", "two-calls", "wrong-call", "answer"),
    "options": ("auto", "required", "format"),
}
_NAMES = [("tide", "chart"), ("get_tide", "get-tide"), ("tide.v2", "tide_v2"), ("tide", "tide_arg"), ("Tide2", "tide2")]
_ARGUMENTS = [("port", "days"), ("port_id", "port-id"), ("name", "type"), ("a.b", "a_b")]
_FORMAT = object_schema({"port": {"type": "string", "enum": ["Oban", "Wick"]}})
_EARLIER = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
_HISTORIES: dict[str, list[Json]] = {
    "first": [],
    "system": [{"role": "system", "content": "Be brief."}],
    "later": _EARLIER,
}


@dataclass(frozen=True)
class Conversation:
    wish: str
    options: str
    names: tuple[str, str]
    arguments: tuple[str, str]
    history: str
    stream: bool

    @property
    def tools(self) -> tuple[Tool, ...]:
        number, flag = self.arguments
        first = object_schema({number: {"type": "integer"}, flag: {"type": "boolean"}})
        return Tool(self.names[0], first), Tool(self.names[1], object_schema({number: {"type": "boolean"}}))

    @property
    def turn(self) -> Turn:
        number, flag = self.arguments
        first, second = Call(self.names[0], {number: 7, flag: True}), Call(self.names[1], {number: False})
        calls = {"answer": (), "two-calls": (first, second), "wrong-call": (Call(self.names[0], {number: 7}),)}
        thought = "Look it up." * ("thought" in self.wish)
        return Turn("Noon" * (self.wish == "answer"), thought, calls.get(self.wish, (second if thought else first,)))

    @property
    def features(self) -> str:
        is_alike = any(len({re.sub(r"\W", "_", each) for each in pair}) == 1 for pair in (self.names, self.arguments))
        return " ".join([self.wish, self.options, *["stream"] * self.stream, *["alike-names"] * is_alike])

    def __str__(self) -> str:
        named = f"the tools {' and '.join(self.names)} with the arguments {' and '.join(self.arguments)}"
        return f"{self.options}, {named}, {'streamed' if self.stream else 'plain'}, as the {self.history} turn"


def drawn(draw: random.Random) -> Iterator[Conversation]:
    names, arguments, histories = Deck(_NAMES, draw), Deck(_ARGUMENTS, draw), Deck(_HISTORIES, draw)
    for row in all_pairs(_FACTORS, draw):
        # A format leaves no room for a call, so one wish is enough for it.
        if row["options"] != "format" or row["wish"] in ("answer", "call"):
            yield Conversation(
                **row,
                names=names.deal(),
                arguments=arguments.deal(),
                history=histories.deal(),
                stream=draw.random() < 0.3,
            )
    # A draw may give each call a trait for which some defect excuses its loss. Nothing excuses this one's.
    yield Conversation("call", "auto", _NAMES[0], _ARGUMENTS[0], "first", stream=False)


def _script(chat: Chat, talk: Conversation) -> Script:
    script = chat.template.dialect.script(talk.turn, talk.tools)
    if talk.wish != "unclosed-thought":
        return script
    before, thought, after = script.text.partition(talk.turn.thought)
    if not (closer := TAG.search(after)):
        raise Underivable("no tag ends a thought")
    return replace(script, text=before + thought + after[closer.end() :])


def _judge(case: Case, talk: Conversation, script: Script, answer: Answer) -> None:
    turn = script.without_filler(answer.turn)
    # What a model writes once a constraint has thrown it off its script tells nothing.
    if not (
        talk.options == "format" or talk.wish == "wrong-call" or (talk.wish, talk.options) == ("answer", "required")
    ):
        case.text = json.dumps([turn.content, turn.thought, [[each.name, each.arguments] for each in turn.calls]])
        case.seen["finish_reason"] = answer.finish
    if talk.options == "format":
        case.held = bool(turn.calls) or answer.finish == "length" or not schema_judge(_FORMAT)(turn.content or "null")
        if not case.held and turn.content:
            raise Violation(f"the content {turn.content!r:.100} does not fit response_format", code="format-lost")
    elif talk.wish == "wrong-call":
        judge = schema_judge(talk.tools[0].parameters)
        case.held = answer.finish == "length" or (bool(turn.calls) and not judge(json.dumps(turn.calls[0].arguments)))
        if turn.calls and not case.held:
            raise Violation(
                f"a call lacks an argument that its tool requires: {turn}", code="required-argument-missing"
            )
    elif talk.wish == "answer" and talk.options == "required":
        case.held = bool(turn.calls) or answer.finish == "length"
    elif talk.wish != "unclosed-thought":  # which a build may read in either way
        assert_turn(replace(answer, turn=turn), script.turn)


def converse(chat: Chat, talks: list[Conversation], ledger: Ledger) -> None:
    for number, talk in enumerate(talks):
        with suppress(Underivable):
            script = _script(chat, talk)
            with ledger.case(f"talk {number}", f"{talk}, on a model that wants {script.text!r}", talk.features) as case:
                fields: Json = {"messages": [*_HISTORIES[talk.history], {"role": "user", "content": SLOT}]}
                fields |= {"tool_choice": "required"} if talk.options == "required" else {}
                wanted = {"type": "json_schema", "json_schema": {"name": "port", "schema": _FORMAT}}
                fields |= {"response_format": wanted} if talk.options == "format" else {}
                body = chat.playing(
                    script, talk.tools, max_tokens=len(chat.template.parrot.tokens(script.text)) + 12, **fields
                )
                _judge(case, talk, script, chat.stream(body) if talk.stream else chat.ask(body))
            if case.breaches and case.breaches[-1].failure.is_fatal:
                return
