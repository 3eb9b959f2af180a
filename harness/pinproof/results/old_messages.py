"""Reads a failure out of its message: for reports that were stored before failures were data, and for `symptom` keys.

The patterns are those of released messages, and do not follow later rewordings.
"""

import ast
import math
import re
from contextlib import suppress

from pinproof.errors import CONTROL_FAILED, NATS, TOKENS, Failure, Kind, Refused, coded
from pinproof.oracles.dialect import prompt_fault
from pinproof.oracles.logs import crash_in, last_words, load_error, refusal_to_start
from pinproof.oracles.turns import stream_fault
from pinproof.system.text import headline

UNKNOWN = ""  # the code of a message that no pattern knows
_CRASH = re.compile(r"crashed with|dropped the connection|ended with exit code (?!1 )|segmentation fault|\(abort\)")
_HANG = re.compile(r"gave no answer|has not returned|was not ready after")
_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TELLING = r"\[#[0-9a-f]{8}\]|(?:exit code|HTTP|status is) \d+"
_QUOTED = r"""(?<!\w)b?'(?:[^'\\]|\\.)*'|(?<![\w{:,\[])b?"(?:[^"\\]|\\.)*"(?![:,}\]]\S)"""
_VARYING = re.compile(
    rf"(?P<kept>{_TELLING})|(?P<text>{_QUOTED}|\[[-\d., ]*\])|(?P<number>(?:over )?(?<![\w.]){_NUMBER}(?!\w))"
)
# The first that is found in a message's first line gives its code.
_CODES = {
    r"means something else now.*\[#(\w{8})\]": r"meaning-changed: \1",
    r"\[#(\w{8})\]": r"drift: \1",
    r"^the control request was not served": CONTROL_FAILED,
    r"dropped the connection": "connection-dropped",
    r"was not ready after": "never-ready",
    r"has not returned": "no-answer: step",
    r"silently dropped|^the constraint is not enforced": "constraint-dropped",
    r"^the grammar was not enforced": "outside-grammar",
    r"(?:^the status is|^id_slot 999 got HTTP|but got HTTP|wrong status: HTTP) (\d+)": r"status-\1",
    r"^question .* nats apart": "answers-differ",
    r"^logprobs in a batch and one by one": "too-noisy",
    r"standard deviations apart|of its length away": "vectors-differ",
    r"^(at )?token \d+ .*(chose|has -?\w)|not the \w+ ones?: ": "logprobs-differ",
    r"^it stopped after \d+ tokens \((\w+)\), but .* \((\w+)\)": r"ends-differ: \1 for \2",
    r"^it stopped after \d+ tokens \((\w+)\)": r"stopped-by: \1",
    r"^cache_n is \d+, but \d+ of|cost this one its cache": "cache-not-reused",
    r"^cache_n is \d+, but only": "cache-overused",
    r"generated tokens but holds": "tokens-miscounted",
    r"^n_predict is \d+, but": "token-count",
    r"no draft was accepted": "no-draft-accepted",
    r"nothing was drafted": "nothing-drafted",
    r"have no candidates": "no-candidates",
    r" (is|was) ignored|silently taken": "field-ignored",
    r"got an answer, not an error": "not-refused",
    r"let invalid UTF-8": "invalid-utf8",
    r"^the reply to .* alone": "reply-of-another-prompt",
    r"non-standard `error:`": "error-field-in-stream",
    r"gives (\d+) slots of (\d+)": r"slots-and-context: \1 of \2",
    r"^/metrics has no line": "metric-missing",
    r"the probabilities are": "probabilities-differ",
    r"^the flag does not act as the field on (.*)": r"flag-ignored: \1",
    r"^null is not taken for (.*)\.": r"null-refused: \1",
    r"^the client cannot read the reply: (\w+)": r"client-cannot-read: \1",
    r"^an argument's (type|value) is changed": r"argument-\1-changed",
    r"^an argument's white space": "argument-space-changed",
    r"^(?:an?|the) (argument|call|thought|content) is (lost|changed)": r"\1-\2",
    r"^the thought is in the content": "thought-in-content",
    r"^the (JSON|content) is in the thought": "content-in-thought",
    r"^the thought is taken out": "thought-taken-out",
    r"^the model still thinks": "still-thinks",
    r"^tool_choice is none": "call-despite-none",
    r"^tool_choice is required": "no-call",
    r"^the named tool is not": "other-tool",
    r"the tool is not in the prompt": "tool-not-in-prompt",
    r"^a tool that was not offered": "tool-not-offered",
    r"^parallel_tool_calls is false, but (\d+)": r"calls-returned: \1",
    r"strings get other ids": "other-tokens",
}
# A size, or two numbers whose difference is one.
_SIZES = {
    rf"logprob of \S+ is ({_NUMBER}), but .* has ({_NUMBER})": NATS,
    rf"lead of (?:over )?({_NUMBER}) nats": NATS,
    rf"({_NUMBER}) nats apart": NATS,
    rf"has drifted: \S+ is (-?\d+\.\d+), not ({_NUMBER})": NATS,
    rf"({_NUMBER}) standard deviations apart": "standard deviations",
    rf"({_NUMBER}) of its length away": "lengths",
    r"(?:cache_n is|n_predict is) (\d+), but (?:only )?(\d+)": TOKENS,
    r"its cache: (\d+) of (\d+)": TOKENS,
    r"^(\d+) of \d+ strings": "strings",
}


def failure_in(message: str) -> Failure:
    line, log = headline(message), message.partition("\nexample: ")[0]
    kind = Kind.CRASH if _CRASH.search(line) else Kind.HANG if _HANG.search(line) else Kind.WRONG
    found = next(filter(None, (re.search(pattern, line) for pattern in _CODES)), None)
    code = found.expand(_CODES[found.re.pattern]) if found else UNKNOWN
    if code != CONTROL_FAILED and (failure := _of_the_engine(line, log, kind)):
        return failure
    with suppress(ValueError, SyntaxError, LookupError):
        code = _of_two_texts(line, log) or code
    if re.search(
        r"\b(logprob of \S+ is|but .* has|lead of( over)?) -?(nan|inf)\b|\b(nan|inf) (nats|standard|of)", line
    ):
        return Failure.of(kind, code, math.inf)
    for pattern, unit in _SIZES.items():
        if size := re.search(pattern, line):
            numbers = [*map(float, size.groups()), 0]
            return Failure.of(kind, code, numbers[0] - numbers[1], unit)
    return Failure(kind, code)


def _of_the_engine(line: str, log: str, kind: Kind) -> Failure | None:
    """A crash, a hang or a refusal, whose code has the engine's own words."""
    if kind is Kind.CRASH and (death := re.search(r"exit code (\d+)", line)):
        return crash_in(log, int(death[1]))
    if request := re.search(r"gave no answer to (.*) within", line):
        return Failure(kind, coded("no-answer", request[1]))
    if re.search(r"^the model does not load|exit code 1 before|does not start with the template", line):
        return refusal_to_start(load_error(log) or line.partition("does not load: ")[2])
    if status := re.match(r"(?:the request gets )?HTTP (\d+)|the stream carries an error.*?\"code\": ?(\d+)", line):
        quoted = re.search(r'"message": ?"((?:[^"\\]|\\[^n])*)', line)
        said = re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else log.partition("\n")[2] or line.partition(": ")[2]
        return Refused("", int(status[1] or status[2]), said).failure
    return None


def _of_two_texts(line: str, log: str) -> str:
    texts = re.findall(r"^(?:got|wanted|stream|plain) +(.*)", log, re.M)
    if line.endswith("is not the template's"):
        return prompt_fault(*map(ast.literal_eval, texts[:2]))
    if part := re.match(r"the stream and the plain reply differ in (\w+)", line):
        return stream_fault(part[1], ast.literal_eval(texts[0]), ast.literal_eval(texts[1]))
    if pair := re.match(r"the stream adds up to (.*), but the plain reply is (.*)", line):
        return stream_fault("content", ast.literal_eval(pair[1]), ast.literal_eval(pair[2]))
    if drifted := re.match(r"the golden trace (\S+) has drifted: (.*?) is ", line):
        return coded("golden-drift", f"{drifted[1]} {drifted[2]}")
    place = line.endswith("not fit the schema") and re.search(r": (\$[^:]*|it is not JSON)", log)
    return f"outside-schema: {place[1]}" if place else ""


def signs_of(message: str) -> str:
    """Of a crash or a hang, only what tells it: not the request, nor the ordinary lines of the log."""
    line = headline(message)
    if not _CRASH.search(line) and (found := _HANG.search(line)):
        return line[found.start() :]
    ending = re.findall(r"crashed|dropped the connection|exit code \d+(?: \([a-z ]+\))?|segmentation fault", line)
    return "\n".join([" with ".join(ending), last_words(message.partition("\nexample: ")[0])])


def pattern_of(message: str) -> str:
    """A regular expression for this message, whatever example it was met on. It stands in for an unknown code."""

    def literal(text: str) -> str:
        return re.sub(r"[.^$*+?{}\[\]\\|()]", r"\\\g<0>", text)

    line, parts, end = headline(message), ["^"], 0
    for found in _VARYING.finditer(line):
        loose = literal(found.group()) if found["kept"] else ".*" if found["text"] else r"(?:over )?\S+"
        parts += [literal(line[end : found.start()]), loose]
        end = found.end()
    return "".join([*parts, literal(line[end:])])
