"""A llama-server on the parrot probe with one template: dictate a reply, and read what the server makes of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from pinproof.builds.pin import IK_LLAMA_CPP
from pinproof.checks.chat.answers import Answer, assert_adds_up, read_answer, read_stream
from pinproof.checks.chat.cases import CASES, Case
from pinproof.checks.chat.templates import Template
from pinproof.errors import Crashed, Hung, Kind, Refused, Unsupported, Violation
from pinproof.oracles.dialect import Script
from pinproof.oracles.rendering import Underivable
from pinproof.oracles.turns import Json, Tool, Turn, assert_same_turn
from pinproof.servers.clients import trial
from pinproof.servers.clients.endpoint import reading, stream_events
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.engine import Engine

ROUTE = "/v1/chat/completions"
SLOT = "^0;^0;"  # where the dictation goes
_FLAGS = ("--jinja", "--temp", "0", "-ub", "128", "--no-warmup")


@dataclass
class _Learnt:
    """What one build does with one template."""

    handled: bool | None = None
    tails: dict[str, int] = field(default_factory=dict)


_LEARNT: WeakKeyDictionary[Engine, dict[Template, _Learnt]] = WeakKeyDictionary()


class DoesNotStart(Violation):
    """The server ends in good order, and blames the template."""


class TooLong(Underivable):
    """The reply does not fit the distance at which the probe reads."""


@dataclass(frozen=True)
class Chat:
    engine: Engine
    template: Template
    flags: tuple[str, ...] = ()

    @property
    def server(self) -> LlamaServer:
        # An f32 cache, with no flash attention, is several times faster on a head this small. ik's server refuses it.
        kv_type = None if self.engine.name == IK_LLAMA_CPP else "f32"
        try:
            flags = _FLAGS + self.template.flags + self.flags
            server = self.engine.server(
                self.template.model, context=8192, flash_attention=False, kv_type=kv_type, flags=flags
            )
        except Crashed as crashed:
            if crashed.failure.kind is Kind.REFUSED and "template" in str(crashed).lower():
                raise DoesNotStart.of(
                    crashed.failure, f"the server does not start with the template\n{crashed}"
                ) from None
            raise
        server.endpoint.control = Chat(self.engine, self.template).assert_model_writes
        return server

    def assert_model_writes(self) -> None:
        """With no template, grammar or parser in the way, the probe takes a dictation."""
        reply = self.server.complete(self.template.parrot.dictation(["Noon"], followed_by=0) or "", n_probs=0)
        if reply.text != "Noon":
            raise Violation(f"the model writes {reply.text!r}, not 'Noon'", code="model-misbehaves")

    def prompt(self, body: Json) -> str:
        reply = self.server.endpoint.post("/apply-template", body)
        with reading(reply):
            return reply["prompt"] + ""

    def dictation(self, parts: Sequence[str | bytes], body: Json) -> str:
        """What to put in place of SLOT in this request, so that the model writes these parts."""
        cues = self.template.parrot.dictation(parts, followed_by=self._tokens_after_slot(body))
        if cues is None:
            raise TooLong("the reply is too long for the probe")
        return cues

    def _tokens_after_slot(self, body: Json) -> int:
        """Asked once for each kind of request, since newer builds analyse the template again every time."""
        known, kind = self._learnt.tails, repr((self.flags, body | {"tools": "tools" in body}))
        if kind in known:
            return known[kind]
        _, found, rest = self.prompt(body).rpartition(SLOT)
        if not found:
            raise Violation("the last message is not in the prompt", code="message-lost")
        reply = self.server.endpoint.post("/tokenize", {"content": rest})
        with reading(reply):
            count = len(reply["tokens"])
        if not any(tool["function"]["name"] in rest for tool in body.get("tools", ())):
            known[kind] = count
        return count

    @property
    def _learnt(self) -> _Learnt:
        return _LEARNT.setdefault(self.engine, {}).setdefault(self.template, _Learnt())

    def wanting(self, *parts: str | bytes, tools: Sequence[Tool] = (), **fields: Any) -> Json:
        """A request in reply to which the model wants to write the first part and stop. If it may not, it goes on."""
        body = {"messages": [{"role": "user", "content": SLOT}], "max_tokens": self.template.parrot.distance + 40}
        body |= ({"tools": [tool.wire for tool in tools]} if tools else {}) | fields
        cues = self.dictation(parts, body)
        messages: Any = body["messages"]
        return body | {"messages": [each | {"content": cues} if each["content"] == SLOT else each for each in messages]}

    def playing(self, script: Script, tools: Sequence[Tool] = (), **fields: Any) -> Json:
        if len(script.turn.calls) > 1:
            fields.setdefault("parallel_tool_calls", True)
        fields.setdefault("chat_template_kwargs", {"enable_thinking": script.thinking})
        return self.wanting(script.text, tools=tools, **fields)

    def script(self, case: Case) -> Script:
        dialect = self.template.dialect
        script = dialect.script(case.turn, case.tools)
        for value in (value for call in case.turn.calls for value in call.arguments.values()):
            if not dialect.carries(value):
                raise Underivable(f"the template has no clear way to write {value!r}")
        return script

    def ask(self, body: Json) -> Answer:
        return read_answer(self.server.endpoint.post(ROUTE, body))

    def stream(self, body: Json) -> Answer:
        reply = self.server.endpoint.send("POST", ROUTE, body | {"stream": True})
        return read_stream(stream_events(reply.accepted().body))

    def assert_returns(self, body: Json, script: Script) -> Answer:
        """The server returns the script's turn. If not, the probe is first shown to have written the script."""
        __tracebackhide__ = True
        try:
            answer = self.ask(body)
            assert_turn(replace(answer, turn=script.without_filler(answer.turn)), script.turn)
        except (Crashed, Hung):
            raise
        except Violation as fault:
            self._confirm(body, script)
            raise Violation.of(fault.failure, f"{_headline(fault)}\nthe model wants {script.text!r}") from None
        return answer

    def round_trip(self, case: Case, **fields: Any) -> Answer:
        __tracebackhide__ = True
        script = self.script(case)
        body = self.playing(script, case.tools, **fields)
        answer = self.assert_returns(body, script)
        assert_adds_up(self.stream(body), plain=answer)
        return answer

    def _confirm(self, body: Json, script: Script) -> None:
        """/completion has no parser and no grammar. It ends early at a tag that the engine takes for end of turn."""
        request = {"prompt": self.prompt(body), "n_predict": body["max_tokens"], "return_tokens": True}
        server, parrot = self.server, self.template.parrot
        reply = server.endpoint.post("/completion", request)
        wanted = parrot.tokens(script.text)
        with reading(reply):
            written = parrot.tokens(reply["content"]) if server.speaks_ik else list(reply["tokens"])[:-1]
            ended = reply.get("stop_type") == "eos" or reply.get("stopped_eos")
        if not (ended and written and written == wanted[: len(written)]):
            raise Violation(
                f"the model's text is wrong before any parser\ngot {reply.get('content')!r:.200}",
                code="model-misbehaves",
            )
        if len(written) < len(wanted) - 2:
            raise Underivable(f"the engine takes a tag inside the turn for its end, after {reply.get('content')!r}")

    def require_calls(self) -> None:
        """The control of a check on tools: with no option set, the simplest call comes back."""
        self.script(CASES["call"])
        if not self._is_handled():
            raise Unsupported("not handled: the simplest call does not come back")

    def _is_handled(self) -> bool:
        learnt = self._learnt
        if learnt.handled is None:
            try:
                Chat(self.engine, self.template)._play_the_simplest_turn()
                learnt.handled = True
            except (Crashed, Hung):
                raise
            except (DoesNotStart, Underivable):
                learnt.handled = False
            except Violation:
                self._control()
                learnt.handled = False
        return learnt.handled

    def _play_the_simplest_turn(self) -> None:
        try:
            script = self.script(case := CASES["call"])
        except Underivable:
            script = self.script(case := CASES["answer"])
        turn = self.ask(self.playing(script, case.tools)).turn
        if turn.calls != case.turn.calls or case.turn.content not in turn.content:
            raise Violation(f"the simplest turn comes back as {turn}", code="turn-changed")

    @contextmanager
    def judging(self, basic: bool = False) -> Iterator[None]:
        """A template that the build does not handle at all is one fact, not a failure of every check.

        For ours and the user's, that fact is a failure of the `basic` checks. A crash or a hang always fails.
        """
        __tracebackhide__ = True
        try:
            yield
        except (Crashed, Hung):
            raise
        except (Underivable, Unsupported) as reason:
            self._lacking(f"not derivable: {reason}" if isinstance(reason, Underivable) else str(reason))
        except AssertionError as fault:
            if "should be marked as preserved token" in str(fault) and self.template.origin != "ours":
                self._lacking(f"not derivable: the probe has a token that the real model lacks: {_headline(fault)}")
            held = basic and self.template.origin != "upstream"
            if self.template.surveyed or not (held or self._is_handled()):
                self._lacking(f"not handled: {_headline(fault)}", started=not isinstance(fault, DoesNotStart))
            raise

    def _lacking(self, reason: str, started: bool = True) -> NoReturn:
        if started and trial.current().requests:
            self._control()
        raise Unsupported(reason) from None

    def _control(self) -> None:
        """A server that serves nothing has not shown that it lacks anything."""
        with trial.as_control():
            self.assert_model_writes()


def _headline(fault: AssertionError) -> str:
    if isinstance(fault, Refused):
        return f"the request gets HTTP {fault.status}\n{fault.said[:300]}"
    return str(fault)


def assert_turn(answer: Answer, wanted: Turn) -> None:
    __tracebackhide__ = True
    assert_same_turn(answer.turn, wanted)
    if answer.finish != (finish := "tool_calls" if wanted.calls else "stop"):
        raise Violation(
            f"finish_reason is wrong\ngot {answer.finish}, wanted {finish}", code=f"finish-reason: {answer.finish}"
        )
    ids = [call.id for call in answer.turn.calls]
    if not all(ids) or len(set(ids)) < len(ids):
        raise Violation(f"the calls do not each have an id of their own: {ids}", code="call-ids")
