"""What a reply says, whichever route it came from and whether or not it was streamed."""

from dataclasses import dataclass, field
from typing import Any

from pinproof.traces.store import CHAT, Json


@dataclass
class Said:
    text: str = ""
    stop: str | None = None
    prompt_tokens: int | None = None
    cached: int | None = None
    tool_calls: list[tuple[str, str]] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)  # each token with its rivals, if logprobs were asked for


def read_reply(route: str, response: Any) -> Said:
    """Raises LookupError, TypeError or AttributeError if it has another shape."""
    said, events = Said(), response if isinstance(response, list) else [response]
    calls: dict[int, list[str]] = {}
    for event in events:
        if route == CHAT:
            _add_chat(said, event, calls)
        else:
            said.text += event["content"]
            said.steps += event.get("completion_probabilities") or []
            said.stop = event.get("stop_type") or said.stop
            said.prompt_tokens = event.get("tokens_evaluated", said.prompt_tokens)
        timings = event.get("timings") or {}
        said.cached = timings.get("cache_n", said.cached)
        if said.cached is None and said.prompt_tokens and "prompt_n" in timings:
            said.cached = said.prompt_tokens - timings["prompt_n"]
    said.tool_calls = [(name, arguments) for name, arguments in calls.values()]
    return said


def _add_chat(said: Said, event: Json, calls: dict[int, list[str]]) -> None:
    said.prompt_tokens = (event.get("usage") or {}).get("prompt_tokens", said.prompt_tokens)
    for choice in [choice for choice in event["choices"] if not choice.get("index")]:
        message = choice.get("message") or choice.get("delta") or {}
        said.text += (message.get("reasoning_content") or "") + (message.get("content") or "")
        said.stop = choice.get("finish_reason") or said.stop
        said.steps += (choice.get("logprobs") or {}).get("content") or []
        for position, call in enumerate(message.get("tool_calls") or ()):  # ids are random, so they are not kept
            parts = calls.setdefault(call.get("index", position), ["", ""])
            parts[0] += call["function"].get("name") or ""
            parts[1] += call["function"].get("arguments") or ""


def is_greedy(request: Json) -> bool:
    temperature = request.get("temperature")
    return (isinstance(temperature, int | float) and temperature <= 0) or request.get("top_k") == 1
