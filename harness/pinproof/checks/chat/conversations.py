"""The conversations whose prompts are compared with Jinja2's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pinproof.checks.chat.cases import OBAN, TIDE, object_schema, schema_of
from pinproof.oracles.dialect import Dialect, call_id, message_of
from pinproof.oracles.rendering import Underivable
from pinproof.oracles.turns import Call, Json, Tool, Turn


def user(content: str | list[Json]) -> Json:
    return {"role": "user", "content": content}


def result(content: str, index: int = 0) -> Json:
    return {"role": "tool", "name": TIDE.name, "content": content, "tool_call_id": call_id(index)}


@dataclass(frozen=True)
class Conversation:
    history: Sequence[Json | Turn]
    tools: Sequence[Tool] = ()
    variables: Json = field(default_factory=lambda: {"enable_thinking": True})

    @property
    def request(self) -> Json:
        messages = [message_of(each) if isinstance(each, Turn) else each for each in self.history]
        tools = {"tools": [tool.wire for tool in self.tools]} if self.tools else {}
        return {"messages": messages, "chat_template_kwargs": self.variables, **tools}

    def leaving(self, defaults: Json) -> "Conversation":
        """Without the template arguments that would overrule these."""
        return replace(self, variables={name: value for name, value in self.variables.items() if name not in defaults})

    def keeping_thoughts(self) -> "Conversation":
        """With the arguments by which `--reasoning-preserve` asks a template to keep earlier thoughts."""
        dropping = dict.fromkeys(("clear_thinking", "truncate_history_thinking", "drop_thinking"), False)
        return replace(self, variables={"preserve_thinking": True, **dropping, **self.variables})

    def prompts(self, dialect: Dialect) -> list[str]:
        """Each prompt that is right. There are several only where a template leaves the choice to the server."""
        *before, last = self.history
        if isinstance(last, Turn):
            return list(self._prefilled(dialect, before, last.content))
        if isinstance(last["content"], list):
            return list(self._joined(dialect, before, last["content"]))
        return list(dialect.prompts(self.history, self.tools, **self.variables))

    def _prefilled(self, dialect: Dialect, before: list[Json | Turn], start: str) -> Iterator[str]:
        """After the generation prompt, after an empty thought too, or as transformers continues a last message."""
        yield from (prompt + start for prompt in dialect.prompts(before, self.tools, **self.variables))
        with suppress(Underivable):
            rest = dialect.after_an_empty_thought(start)
            yield from (prompt + rest for prompt in dialect.prompts(before, self.tools, enable_thinking=True))
        with suppress(Underivable):
            for prompt in dialect.prompts(self.history, self.tools, **self.variables, add_generation_prompt=False):
                yield "".join(prompt.rpartition(start)[:2]) or prompt + start

    def _joined(self, dialect: Dialect, before: list[Json | Turn], parts: list[Json]) -> Iterator[str]:
        for joint in ("\n", ""):
            joined = user(joint.join(part["text"] for part in parts))
            yield from dialect.prompts([*before, joined], self.tools, **self.variables)
        with suppress(Underivable):
            prompts = list(dialect.prompts(self.history, self.tools, **self.variables))
            yield from (each for each in prompts if parts[0]["text"] in each and repr(parts) not in each)


_ASK, _CALL = user("When is high tide?"), Call(TIDE.name, OBAN)
_PORT = {"type": "string", "enum": ["Øban", "Wick's <pier>"]}
_RICH = Tool("chart", object_schema({"port": _PORT, "at": schema_of({"days": [1]})}, required=["port"]))

CONVERSATIONS = {
    "plain": Conversation([{"role": "system", "content": "Be brief."}, _ASK, Turn("Noon."), user(' In "Øban"?\n')]),
    "tools": Conversation([_ASK], [TIDE, _RICH]),
    "tool_result": Conversation([_ASK, Turn(calls=(_CALL,)), result('{"at": "12:00"}')], [TIDE]),
    "earlier_thoughts": Conversation(
        [_ASK, Turn("Where?", "No port."), user("Oban."), Turn("", "Look it up.", (_CALL,)), result("Noon")], [TIDE]
    ),
    "content_parts": Conversation([user([{"type": "text", "text": text} for text in ("High tide", "in Oban?")])]),
    "prefill": Conversation([_ASK, Turn("High tide is")], variables={"enable_thinking": False}),
    "arguments": Conversation([_ASK], variables={"enable_thinking": False, "reasoning_effort": "high"}),
}
