"""The texts by which a reproduction tells that a fault still shows: as few as do, for the sake of other builds."""

import ast
import json
import re
from contextlib import suppress

from pinproof.errors import Failure
from pinproof.servers.clients.trial import Exchange
from pinproof.system.text import headline

_FIELD = re.compile(
    r'"(?:content|text|reasoning_content|arguments|finish_reason)":\s*"(?:[^"\\]|\\.){0,60}"?|"error":\{"code":\d+'
)
_ABOUT_THE_STATUS = re.compile(r"HTTP (\d+)|status is|got an answer")
_MOST_FIELDS, _WHOLE = 4, 2000


def marks_of(exchanges: list[Exchange], failure: Failure, summary: str) -> list[list[str]]:
    """For each exchange, what its reply holds while the fault shows."""
    marks: list[list[str]] = [[] for _ in exchanges]
    if not exchanges:
        return marks
    if failure.is_fatal:
        marks[-1] = [_status(exchanges[-1])] if exchanges[-1].status is None else []
    elif about := _ABOUT_THE_STATUS.search(headline(summary)):
        # Control requests may follow the one that was refused.
        at = max((index for index, each in enumerate(exchanges) if str(each.status) == about[1]), default=-1)
        marks[at] = [_status(exchanges[at])]
    else:
        marks = [_told(exchange, summary, exchanges[-1]) for exchange in exchanges]
    return marks


def _status(exchange: Exchange) -> str:
    return f"HTTP {exchange.status or '000'}"


def _told(exchange: Exchange, summary: str, last: Exchange) -> list[str]:
    reply = exchange.reply.decode(errors="ignore")
    if exchange.path == "/apply-template":
        told = _quoted_in(reply, summary)
    elif exchange.path.endswith("tokenize"):  # most checks only prepare their requests with it
        told = re.findall(r'"tokens":\[[\d,]{0,200}\]?', reply) + _fields(reply)
        told = [reply] if len(reply) < _WHOLE else told
        told = told if last.path.endswith("tokenize") else []
    elif exchange.path.endswith(("/embedding", "/embeddings")):
        told = list(dict.fromkeys(re.findall(r'"embedding":\[+-?\d+\.\d{2}', reply)))
    elif not _is_repeatable(exchange):
        return []
    elif exchange.status != 200:
        return [_status(exchange)]
    else:
        told = _of_stream(reply) if re.search("^data:", reply, re.M) else _fields(reply)
        # What a server had cached before the check began is not part of the reproduction.
        if re.search(r"\bcounts?\b", headline(summary)):
            told += list(dict.fromkeys(re.findall(r'"(?:prompt|completion|input|output)_tokens":\s*\d+[,}]', reply)))
        if ("cache_n" in summary and exchange is last) or re.search(r"reuses|it evaluates", headline(summary)):
            told += re.findall(r'"cache_n":\s*\d+[,}]', reply)[:1] or re.findall(r'"prompt_n":\s*\d+[,}]', reply)[:1]
    return [_status(exchange), *told] if told else []


def _is_repeatable(exchange: Exchange) -> bool:
    """Greedy or seeded, by the request or else by the launch line."""
    request, command = exchange.request or b"", exchange.endpoint.command
    if re.search(rb'"temperature": ?0(\.0)?[,}]|"seed": ?\d', request):
        return True
    line = " ".join(command.argv) + " " if command and request else ""
    return bool(re.search(r" --temp 0(\.0)? ", line)) and not re.search(rb'"temperature": ?\d', request)


def _fields(reply: str) -> list[str]:
    return list(dict.fromkeys(_FIELD.findall(reply)))[:_MOST_FIELDS]


def _of_stream(reply: str) -> list[str]:
    """Its text, added up as the script adds it, and how it ends."""
    told = []
    for field in ("content", "reasoning_content"):
        pieces = re.findall(rf'^data:.*"{field}":"((?:[^"\\\n]|\\.)*)"', reply, re.M)
        told.append(f'the stream has {field} "{"".join(pieces)}"'[:200])
    others = [each for each in dict.fromkeys(_FIELD.findall(reply)) if not re.match(r'"(reasoning_)?content"', each)]
    return [*told, *others[-2:]]


def _quoted_in(reply: str, summary: str) -> list[str]:
    """A prompt is long, and the failure quotes the part that is wrong."""
    for quoted in re.findall(r"^got +(['\"].*)$", summary, re.M):
        with suppress(SyntaxError, ValueError):
            if (text := json.dumps(ast.literal_eval(quoted), ensure_ascii=False)[1:-1]) in reply:
                return [text]
    return []
