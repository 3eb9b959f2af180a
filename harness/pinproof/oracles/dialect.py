"""How a template's model writes, learnt from the template alone.

A conversation is rendered once up to the generation prompt and once with the assistant's turn. What the second adds,
less the end-of-turn marker, is what the model would write.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from pinproof.errors import coded
from pinproof.oracles.rendering import Underivable, render
from pinproof.oracles.turns import Call, Json, Tool, Turn

TAG = re.compile(r"""<\|"\|>|<[^<>\s"'{}()=+~\\]{2,40}>|\[/?[A-Z][A-Z_]{3,30}\]""")
_QUESTION, _CONTENT, _THOUGHT, _VALUE = "Qq question.", "Cc content.", "Tt thought.", "Vv value"
_FILLER = "Hm."
_TEXT = {"type": "string", "description": "Any text."}
_TOOL = Tool("sample_tool", {"type": "object", "properties": {"text": _TEXT}, "required": ["text"]})
_OPEN_THOUGHT = re.compile(r"<([\w:]*think[\w:]*)>(\s*)$")


@dataclass(frozen=True)
class Habits:
    """What templates disagree on in the messages that they take."""

    arguments_as_text: bool = False
    no_content: str | None = ""
    name_in_id: bool = False


@dataclass(frozen=True)
class Script:
    text: str
    thinking: bool  # the `enable_thinking` under which it is written
    turn: Turn  # what it says

    def without_filler(self, got: Turn) -> Turn:
        """A thought that was added only so that the model can answer is not under test, wherever it ends up."""
        if self.turn.thought != _FILLER:
            return got
        return Turn(re.sub(rf"(?s).*?{re.escape(_FILLER)}\s*<[^<>]+>", "", got.content, count=1), _FILLER, got.calls)


def call_id(index: int) -> str:
    return f"call{index:05}"  # some templates demand nine letters and digits


def message_of(turn: Turn, habits: Habits = Habits(arguments_as_text=True)) -> Json:
    """By default as a client sends it."""
    message: Json = {"role": "assistant", "content": turn.content or (habits.no_content if turn.calls else "")}
    if turn.thought:
        message["reasoning_content"] = turn.thought
    for index, call in enumerate(turn.calls):
        arguments = json.dumps(call.arguments, ensure_ascii=False) if habits.arguments_as_text else call.arguments
        name = f"functions.{call.name}:{index}" if habits.name_in_id else call.id or call_id(index)
        entry = {"type": "function", "function": {"name": call.name, "arguments": arguments}, "id": name}
        message.setdefault("tool_calls", []).append(entry)
    return message


@dataclass(frozen=True)
class Dialect:
    source: str
    bos: str
    eos: str
    defaults: Json = field(default_factory=dict)  # template arguments that hold where a request gives none
    _tails: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    def prompt(self, messages: Sequence[Json], tools: Sequence[Tool] = (), **variables: Any) -> str:
        named = [self._with_thought(each) if "reasoning_content" in each else each for each in messages]
        given = {"messages": named, "bos_token": self.bos, "eos_token": self.eos, "add_generation_prompt": True}
        given |= {"tools": [tool.wire for tool in tools]} if tools else {}
        return render(self.source, given | self.defaults | variables)

    def _with_thought(self, message: Json) -> Json:
        """A template takes a thought under one of three names, or as a part of the content."""
        thought = message["reasoning_content"]
        if "reasoning_content" in self.source:
            return message
        if re.search(r"""type['"]?\]? *== *['"]thinking['"]""", self.source):
            parts = [{"type": "thinking", "thinking": thought}, {"type": "text", "text": message["content"] or ""}]
            return message | {"content": parts}
        return message | {"thinking": thought, "reasoning": thought}

    def prompts(self, history: Sequence[Json | Turn], tools: Sequence[Tool], **variables: Any) -> Iterator[str]:
        """Each sound rendering. A server is free to give the date, and to say "no content" in either way."""
        dates = [{}, {"date_string": datetime.now().strftime("%d %b %Y")}]
        has_calls = any(isinstance(each, Turn) and each.calls for each in history)
        first = replace(self.habits, name_in_id=False) if has_calls else Habits()
        for habits, date in itertools.product([first, replace(first, no_content=None)], dates):
            messages = [message_of(each, habits) if isinstance(each, Turn) else each for each in history]
            try:
                yield self.prompt(messages, tools, **date, **variables)
            except Underivable:
                if habits is first:
                    raise

    def script(self, turn: Turn, tools: Sequence[Tool] = ()) -> Script:
        habits = self.habits if turn.calls else Habits()
        script = self._script(turn, tools, habits)
        if len(turn.calls) > 1 and script.text == self.script(replace(turn, calls=turn.calls[:1]), tools).text:
            raise Underivable("the template renders one call only")
        if turn.content and turn.calls:
            if script.text.find(turn.content.strip()) > script.text.find(turn.calls[0].name):
                raise Underivable("the template puts the content after the calls, where a later turn would be")
            if script.text == self._text_or_none(Turn("", turn.content, turn.calls), tools):
                raise Underivable("the template renders content beside a call as a thought")
        return script

    def after_an_empty_thought(self, content: str) -> str:
        return self.script(Turn(content, _THOUGHT)).text.replace(_THOUGHT, "").rpartition(content)[0] + content

    @cached_property
    def habits(self) -> Habits:
        reasons = []
        for name_in_id, as_text, no_content in itertools.product((False, True), (False, True), ("", None)):
            habits = Habits(as_text, no_content, name_in_id)
            try:
                text = self._script(_sample(_VALUE), [_TOOL], habits).text
            except Underivable as reason:
                reasons.append(reason)
                continue
            if _VALUE in text and repr({"text": _VALUE}) not in text:  # one that wants text prints Python's form
                return habits
        raise reasons[0] if reasons else Underivable("the template renders no arguments")

    @cached_property
    def tags(self) -> tuple[str, ...]:
        texts = [self.source]
        for turn in (Turn(_CONTENT, _THOUGHT), _sample(_VALUE)):
            with suppress(Underivable):
                texts.append(self.script(turn, [_TOOL]).text)
        found = set(TAG.findall("\n".join(texts))) - {self.bos, self.eos}
        # In a tag that goes on after a pair of bars, only the part between them is a token of the real model.
        return tuple(sorted(tag for tag in found if not re.search(r"\uff5c.+\uff5c\w", tag)))

    @cached_property
    def after_question(self) -> str:
        """All that a prompt has after the last message."""
        for tools in ([_TOOL], []):
            with suppress(Underivable):
                return self._tail([], tools, enable_thinking=True)
        return ""

    @cached_property
    def call_tags(self) -> list[str]:
        """The tags of a call that a string could hold. A tag that may end the turn would end it there too."""
        text = self._call_with(_VALUE)
        tags = TAG.findall(text.rpartition("</think>")[2])
        tags = [tag for tag in tags if tag not in self.after_question and not re.search(r"<\|.*(\|>|response>)", tag)]
        return [tag for tag in dict.fromkeys(tags) if self.carries(f"a {tag} b")]

    def carries(self, value: Any) -> bool:
        """Whether a reader could get this argument back from what the template writes for it."""
        text = self._call_with(value)
        if isinstance(value, dict | list):
            inner = value.values() if isinstance(value, dict) else value
            return all(map(self.carries, inner)) and (not value or repr(value) not in text or _is_json(repr(value)))
        if not isinstance(value, str):
            return json.dumps(value) in text
        if '\\"' in self._call_with('"'):
            return True
        before, _, after = self._call_with(_VALUE).partition(_VALUE)
        if text != before + value + after:
            return False
        if after[:1] in ("'", '"'):  # quoted but not escaped, so nobody knows what a backslash means
            return not re.search(r"[\\\n\t'\"]", value)
        closer = TAG.search(after)
        return not (closer and closer[0] in value)

    def _text_or_none(self, turn: Turn, tools: Sequence[Tool]) -> str | None:
        try:
            return self.script(turn, tools).text
        except Underivable:
            return None

    def _call_with(self, value: Any) -> str:
        return self.script(_sample(value), [_TOOL]).text

    def _tail(self, turns: list[Json], tools: Sequence[Tool], **variables: Any) -> str:
        """Remembered, since each script needs the same few again."""
        if (key := repr((turns, tools, variables))) not in self._tails:
            messages = [{"role": "user", "content": _QUESTION}, *turns]
            prompt = self.prompt(messages, tools, **{"add_generation_prompt": not turns, **variables})
            if _QUESTION not in prompt:
                raise Underivable("the template does not render the user's text")
            self._tails[key] = prompt.partition(_QUESTION)[2]
        return self._tails[key]

    def _end_of_turn(self, tools: Sequence[Tool]) -> str:
        """The last marker after an answer, or nothing if the next turn's opening ends it."""
        answer = [message_of(Turn(_CONTENT, _THOUGHT))]
        try:
            tail = self._tail(answer, tools)
        except Underivable:
            tail = self._tail(answer := [message_of(Turn(_CONTENT))], tools)
        opening, _, closing = tail.partition(_CONTENT)
        ends_question = TAG.search(opening)
        always_prompts = tail == self._tail(answer, tools, add_generation_prompt=True)
        if always_prompts and ends_question and ends_question[0] in closing:
            return ends_question[0]
        if self.eos in closing and not (ends_question and ends_question[0] in closing):
            return self.eos
        closing = closing.replace(self.eos, "")
        return [closing.strip(), *TAG.findall(closing)][-1]

    def _script(self, turn: Turn, tools: Sequence[Tool], habits: Habits) -> Script:
        # Some models cannot answer until they have thought.
        ways = [(turn, True)] if turn.thought else [(turn, True), (turn, False), (replace(turn, thought=_FILLER), True)]
        reasons = []
        for played, thinking in ways:
            try:
                return Script(self._written(played, tools, habits, thinking), thinking, played)
            except Underivable as reason:
                reasons.append(reason)
        raise reasons[0]

    def _written(self, turn: Turn, tools: Sequence[Tool], habits: Habits, thinking: bool) -> str:
        opening = self._tail([], tools, enable_thinking=thinking)
        whole = self._tail([message_of(turn, habits)], tools, enable_thinking=thinking)
        text = _after(opening, whole)
        if opened := _OPEN_THOUGHT.search(opening):
            closer = f"</{opened[1]}>"
            if turn.thought.strip() not in whole and (rest := _after(opening[: opened.start()], whole)) is not None:
                # The history leaves thoughts out, but the generation prompt shows how one is written.
                text = turn.thought + opened[2] + closer + rest.removeprefix(opened[0]).rpartition(closer)[2]
            if closer not in (text or ""):
                text = None
        if text is None:
            raise Underivable("an assistant turn does not extend the generation prompt")
        # The same marker may also end a thought, so it counts only after all that the turn says.
        said = max(text.rfind(part) for part in (turn.content.strip(), *(call.name for call in turn.calls)) if part)
        if (end := self._end_of_turn(tools)) and (at := text.find(end, max(said, 0))) >= 0:
            text = text[:at]
        text = text.partition(self.eos)[0]
        if turn.calls and turn.calls[0].name not in text:
            raise Underivable("the template renders no call")
        for part, what in ((turn.thought, "thought"), (turn.content, "content")):
            if part.strip() not in text:
                raise Underivable(f"the template renders no {what}{' beside a call' * bool(turn.calls)}")
        return text


def _sample(value: Any) -> Turn:
    return Turn(calls=(Call(_TOOL.name, {"text": value}),))


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _after(opening: str, whole: str) -> str | None:
    """What follows `opening` in `whole`. The two may differ in white space."""
    if whole.startswith(opening):
        return whole[len(opening) :]
    found = re.match(r"\s*" + r"\s*".join(map(re.escape, "".join(opening.split()))), whole)
    if not found:
        return None
    return whole[found.end() :].lstrip() if opening[-1:].isspace() else whole[found.end() :]


def shared_length(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(one), len(other)))


def prompt_fault(got: str, wanted: str) -> str:
    """The code of a wrong prompt: how each goes on from where they part."""
    at = shared_length(got, wanted)
    return coded("prompt-differs", f"{got[at : at + 24]!r} for {wanted[at : at + 24]!r}")


def first_difference(got: str, wanted: str) -> str:
    at = shared_length(got, wanted)
    start = max(at - 30, 0)
    return f"got    {got[start : at + 60]!r}\nwanted {wanted[start : at + 60]!r}"
