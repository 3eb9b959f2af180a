"""One question in the words of each route, and each route's reply as one type."""

import base64
import json
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pinproof.checks.generated.scenario import Image
from pinproof.errors import Refused
from pinproof.models.probes.projector import image_url
from pinproof.oracles.turns import Json
from pinproof.servers.clients.endpoint import reading, stream_events

LIMIT = "limit"
_LENGTH = {"completion": "n_predict", "infill": "n_predict", "responses": "max_output_tokens"}
LIMITS = ("n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class Said:
    texts: list[str] = field(default_factory=list)  # of each choice
    cut: bool | None = None  # by a limit
    prompt_tokens: int | None = None
    generated: int | None = None
    total: int | None = None
    timings: Json = field(default_factory=dict)
    steps: list[list[float]] = field(default_factory=list)  # the highest logprobs of each token of the first choice
    widths: list[int] = field(default_factory=list)  # and how many characters each has
    pieces: int = 0  # events that carried text
    documents: list[Any] = field(default_factory=list)


def body_for(dialect: str, parts: list[str | Image], fields: Json, stream: bool) -> Json:
    """`fields` may have `limit` for the route's own word for it."""
    text, fields = "".join(part for part in parts if isinstance(part, str)), dict(fields)
    limit = fields.pop(LIMIT)
    limited = any(fields.get(name) is not None for name in LIMITS)
    spelling = next(name for name in (_LENGTH.get(dialect, "max_tokens"), *LIMITS) if name not in fields)
    fields = ({} if limited else {spelling: limit}) | fields
    content: Any = text
    if any(isinstance(part, Image) for part in parts):
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": image_url(part.seed)}}
            for part in parts
        ]
    messages = {"messages": [{"role": "user", "content": content}]}
    infill = {"input_prefix": text, "input_suffix": ""}
    prompts: dict[str, Json] = {"chat": messages, "messages": messages, "responses": {"input": text}, "infill": infill}
    with_usage = {"stream_options": {"include_usage": True}} if dialect in ("text", "chat") else {}
    return prompts.get(dialect, {"prompt": text}) | fields | ({"stream": True, **with_usage} if stream else {})


def read(dialect: str, body: bytes, stream: bool) -> Said:
    with reading(body):
        documents = stream_events(body) if stream else [json.loads(body)]
        documents = documents[0] if not stream and isinstance(documents[0], list) else documents
        said, texts = Said(documents=documents), defaultdict[int, str](str)
        for document in filter(None, documents):
            if isinstance(document.get("code"), int):  # an error, as a stream of /v1/messages has it
                raise Refused(f"the stream carries an error: {document}", document["code"], document)
            pieces = _READERS[dialect](document, said)
            said.pieces += any(pieces.values())
            said.timings = document.get("timings") or said.timings
            for index, piece in pieces.items():
                texts[index] += piece or ""
        said.texts = [text for _, text in sorted(texts.items())] or [""]
        return said


def _completion(document: Json, said: Said) -> dict[int, str]:
    index = max(document.get("index", 0), 0)
    if document.get("stop"):
        said.cut = document.get("stop_type") == "limit"
        said.prompt_tokens = document["tokens_evaluated"]
        said.generated = (said.generated or 0) + document["tokens_predicted"]
    for step in document.get("completion_probabilities") or () if not index else ():
        said.steps.append([each["logprob"] for each in step.get("top_logprobs", ())])
        said.widths.append(len(step["token"]))
    return {index: document["content"]}


def _openai(document: Json, said: Said) -> dict[int, str]:
    if usage := document.get("usage"):
        said.prompt_tokens, said.generated, said.total = (
            usage[f"{each}_tokens"] for each in ("prompt", "completion", "total")
        )
    pieces = {}
    for choice in document["choices"]:
        said.cut = choice["finish_reason"] == "length" if choice.get("finish_reason") else said.cut
        for step in (choice.get("logprobs") or {}).get("content") or () if not choice["index"] else ():
            said.steps.append([each["logprob"] for each in step.get("top_logprobs", ())])
            said.widths.append(len(step["token"]))
        message = choice.get("message", choice.get("delta"))
        pieces[choice["index"]] = choice["text"] if message is None else message.get("content") or ""
    return pieces


def _responses(document: Json, said: Said) -> dict[int, str]:
    if usage := document.get("response", document).get("usage"):
        said.prompt_tokens, said.generated, said.total = (
            usage[f"{each}_tokens"] for each in ("input", "output", "total")
        )
    if document.get("type") == "response.output_text.delta":
        return {0: document["delta"]}
    messages = (item for item in document.get("output", ()) if item["type"] == "message")
    return {0: "".join(part["text"] for item in messages for part in item["content"])}


def _messages(document: Json, said: Said) -> dict[int, str]:
    message, delta = document.get("message", document), document.get("delta", {})
    usage = message.get("usage", {})
    if "input_tokens" in usage:
        said.prompt_tokens = usage["input_tokens"] + (usage.get("cache_read_input_tokens") or 0)
    said.generated = usage.get("output_tokens", said.generated)
    if reason := message.get("stop_reason") or delta.get("stop_reason"):
        said.cut = reason == "max_tokens"
    return {0: delta.get("text", "") + "".join(block.get("text", "") for block in message.get("content", ()))}


_READERS = {
    "completion": _completion,
    "infill": _completion,
    "text": _openai,
    "chat": _openai,
    "responses": _responses,
    "messages": _messages,
}


def vector_body(dialect: str, texts: list[str], fields: Json) -> Json:
    inputs: dict[str, Json] = {"embedding": {"content": texts}, "vectors": {"input": texts}}
    return inputs.get(dialect, {"query": "high tide", "documents": texts}) | fields


def read_vectors(dialect: str, body: bytes) -> dict[int, list[float]]:
    """By the index of the input. With no pooling, that of its last token."""
    with reading(body):
        reply = json.loads(body)
        if dialect == "rerank":
            return {each["index"]: [float(each["relevance_score"])] for each in reply["results"]}
        if dialect == "embedding":
            return {each["index"]: list(map(float, each["embedding"][-1])) for each in reply}
        return {each["index"]: _decoded(each["embedding"]) for each in reply["data"]}


def _decoded(vector: str | list[float]) -> list[float]:
    if isinstance(vector, str):
        return [number for (number,) in struct.iter_unpack("<f", base64.b64decode(vector))]
    return list(map(float, vector))
