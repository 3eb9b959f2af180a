"""What a reply says, whichever route it came from and whether or not it was streamed."""

import base64
import json
import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pinproof.checks.traces.store import CHAT, COMPLETION, EMBEDDINGS, MESSAGES, RERANK, RESPONSES, TEXT, Json

CUT = ("length", "limit", "max_tokens", "incomplete")  # how each route says that the token limit was reached


@dataclass
class Said:
    text: str = ""
    stop: str | None = None
    prompt_tokens: int | None = None
    cached: int | None = None
    tool_calls: list[tuple[str, str]] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)  # each token with its rivals, if logprobs were asked for
    thought: str = ""
    error: str = ""  # with which a stream ended
    numbers: list[float] = field(default_factory=list)  # an embedding, or a rerank score

    def add_to_call(self, position: int, name: str | None, arguments: str | None) -> None:
        """Ids are random, so they are not kept."""
        self.tool_calls += [("", "")] * (position + 1 - len(self.tool_calls))
        before = self.tool_calls[position]
        self.tool_calls[position] = before[0] + (name or ""), before[1] + (arguments or "")


Choices = defaultdict[int, Said]


def _completion(choices: Choices, event: Json) -> None:
    said = choices[event.get("index", 0)]
    said.text += event["content"]
    said.steps += event.get("completion_probabilities") or []
    said.stop = event.get("stop_type") or said.stop
    said.prompt_tokens = event.get("tokens_evaluated", said.prompt_tokens)
    _add_timings(said, event)


def _openai(choices: Choices, event: Json) -> None:
    for choice in event["choices"]:
        said, message = choices[choice.get("index") or 0], choice.get("message") or choice.get("delta") or {}
        said.thought += message.get("reasoning_content") or ""
        said.text += message.get("content") or choice.get("text") or ""
        said.stop = choice.get("finish_reason") or said.stop
        said.steps += (choice.get("logprobs") or {}).get("content") or []
        for position, call in enumerate(message.get("tool_calls") or ()):
            said.add_to_call(
                call.get("index", position), call["function"].get("name"), call["function"].get("arguments")
            )
    if len(choices) < 2:  # with several, the counts are of whichever ended last
        choices[0].prompt_tokens = (event.get("usage") or {}).get("prompt_tokens", choices[0].prompt_tokens)
        _add_timings(choices[0], event)


def _responses(choices: Choices, event: Json) -> None:
    said, kind = choices[0], event.get("type", "")
    if kind == "response.output_text.delta":
        said.text += event["delta"]
    elif kind in ("response.completed", "response.incomplete") or not kind:
        whole, streamed = event["response"] if kind else event, said.text
        usage = whole.get("usage") or {}
        choices[0] = said = Said(stop=whole["status"], prompt_tokens=usage.get("input_tokens"))
        said.cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        for item in whole["output"]:
            text = "".join(part.get("text") or "" for part in item.get("content") or ())
            if item["type"] == "function_call":
                said.tool_calls.append((item["name"], item["arguments"]))
            said.thought += text if item["type"] == "reasoning" else ""
            said.text += text if item["type"] == "message" else ""
        said.text = streamed if kind else said.text  # the deltas are what a streaming client shows


def _messages(choices: Choices, event: Json) -> None:
    said, delta = choices[0], event.get("delta") or {}
    for block in event["content"] if event["type"] == "message" else filter(None, [event.get("content_block"), delta]):
        said.text += block.get("text") or ""
        said.thought += block.get("thinking") or ""
        if block.get("type") == "tool_use":
            said.tool_calls.append((block["name"], json.dumps(block["input"]) if event["type"] == "message" else ""))
        elif "partial_json" in block:
            said.add_to_call(len(said.tool_calls) - 1, None, block["partial_json"])
    said.stop = event.get("stop_reason") or delta.get("stop_reason") or said.stop
    if "input_tokens" in (usage := (event.get("message") or event).get("usage") or {}):
        said.cached = usage.get("cache_read_input_tokens")
        said.prompt_tokens = usage["input_tokens"] + (said.cached or 0)


def _embeddings(choices: Choices, event: Json) -> None:
    for item in event["data"]:
        if isinstance(vector := item["embedding"], str):
            vector = [value for (value,) in struct.iter_unpack("<f", base64.b64decode(vector))]
        choices[item["index"]].numbers = list(map(float, vector))


def _rerank(choices: Choices, event: Json) -> None:
    for item in event.get("results") or [event]:
        choices[item["index"]].numbers = [float(item["relevance_score" if "results" in event else "score"])]


def _add_timings(said: Said, event: Json) -> None:
    timings = event.get("timings") or {}
    said.cached = timings.get("cache_n", said.cached)
    if said.cached is None and said.prompt_tokens and "prompt_n" in timings:
        said.cached = said.prompt_tokens - timings["prompt_n"]


_READERS: dict[str, Callable[[Choices, Json], None]] = {
    COMPLETION: _completion,
    CHAT: _openai,
    TEXT: _openai,
    RESPONSES: _responses,
    MESSAGES: _messages,
    EMBEDDINGS: _embeddings,
    RERANK: _rerank,
}
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, struct.error)


def read_choices(route: str, response: Any, request: Json | None = None) -> dict[int, Said]:
    """By index, each of the replies that a request asked for. Raises one of WRONG_SHAPE."""
    choices: Choices = defaultdict(Said)
    selected = route == COMPLETION and (request or {}).get("response_fields")
    is_list = isinstance(response, list) and not (request or {"stream": True}).get("stream")
    for position, event in enumerate(response if isinstance(response, list) else [response]):
        if error := event.get("error"):
            choices[0].error = str(error.get("message", error) if isinstance(error, dict) else error)
        else:
            defaults = ({"content": ""} if selected else {}) | ({"index": position} if is_list else {})
            _READERS[route](choices, defaults | event)
    return dict(sorted(choices.items()))


def read_reply(route: str, response: Any) -> Said:
    """The first of them."""
    return next(iter(read_choices(route, response).values()), Said())


def is_greedy(request: Json) -> bool:
    temperature = request.get("temperature")
    return (isinstance(temperature, int | float) and temperature <= 0) or request.get("top_k") == 1
