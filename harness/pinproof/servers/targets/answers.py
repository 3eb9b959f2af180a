"""What a server says to a fixed set of inputs. `diff` holds NEW's answers to OLD's."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pinproof.errors import Hung, Refused, Violation
from pinproof.models.probes.projector import image_url
from pinproof.servers.clients.endpoint import Endpoint, reading
from pinproof.servers.clients.llama import Completion, LlamaServer

TEXTS = ("The ferry left a quiet harbour before dawn, while", "1, 2, 3, 4, 6, 1, 2, 3,", "def total(prices):")
_KEPT = 512  # numbers of a vector
_A_MODEL = re.compile(r"--(model|hf-repo|model-url)\b")
_GIVES_UP = re.compile(
    r"error while handling .*|error: invalid argument.*|failed to load model.*|exited with status [1-9].*"
)
# Some builds answer HTTP 500 if the one token is a stray byte. Logprobs are taken before a bias.
WHOLE_CHARACTER: dict[str, Any] = {"logit_bias": [["a", 100]]}
Step = dict[str, float]


@dataclass
class Answers:
    logprobs: list[Step] = field(default_factory=list)
    vectors: list[list[float]] = field(default_factory=list)
    meaning: dict[str, Any] = field(default_factory=dict)


def next_tokens(server: LlamaServer, **fields: Any) -> list[Step]:
    """After each text and each half of one. Half a character comes with no logprobs."""
    prompts = [text[:length] for text in TEXTS for length in (len(text) // 2, len(text))]

    def ask(prompt: str) -> Completion:
        try:
            return server.complete(prompt, 1, cache_prompt=False, **fields)
        except Refused:
            return server.complete(prompt, 1, cache_prompt=False, **fields, **WHOLE_CHARACTER)

    steps = (reply.candidates[0] if reply.candidates else {} for reply in map(ask, prompts))
    return [{str(token): round(value, 4) for token, value in step.items()} for step in steps]


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list):
        for each in value:
            yield from _numbers(each)
    elif isinstance(value, dict):
        yield from _numbers(value["embedding"])
    else:
        yield round(float(value), 5)


def vectors(endpoint: Endpoint, ranks: bool, **fields: Any) -> Answers:
    """The scores of the texts as one vector, or an embedding of each."""
    if ranks:
        reply = endpoint.post("/v1/rerank", {"query": "a sea", "documents": TEXTS, **fields})
        with reading(reply):
            found = [
                [float(each["relevance_score"]) for each in sorted(reply["results"], key=lambda one: one["index"])]
            ]
    else:
        replies = [endpoint.post("/embeddings", {"content": text, **fields}) for text in TEXTS]
        with reading(replies):
            found = [list(_numbers(reply)) for reply in replies]
    if not all(found):
        raise Violation("the reply holds no number", code="empty-reply")
    return Answers(vectors=[each[:_KEPT] for each in found], meaning={"the numbers in a reply": len(found[0])})


def of_an_image(server: LlamaServer) -> Answers:
    kinds = server.properties.get("modalities")
    if kinds is not None and not any(kinds.values()):
        raise Violation("your line gives a projector, but the server takes text alone", code="flag-ignored: --mmproj")
    parts = [{"type": "image_url", "image_url": {"url": image_url(1)}}, {"type": "text", "text": "What?"}]
    options = {"max_tokens": 1, "temperature": 0, "logprobs": True, "top_logprobs": 20, "cache_prompt": False}
    reply = server.endpoint.send(
        "POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": parts}], **options}
    )
    if reply.status != 200:  # a projector may be for audio alone
        return Answers(meaning={"a chat with an image": f"HTTP {reply.status}"})
    with reading(said := reply.json()):
        steps = (said["choices"][0].get("logprobs") or {}).get("content", [])[:1]
        logprobs = [{str(each["id"]): round(each["logprob"], 4) for each in step["top_logprobs"]} for step in steps]
        return Answers(logprobs or [{}], meaning={"a chat with an image": f"{said['usage']['prompt_tokens']} tokens"})


def of_a_router(server: LlamaServer) -> Answers:
    """Each model that it lists is asked for."""
    endpoint, found = server.endpoint, Answers()
    names = []
    for name in loaded_in_turn(endpoint):
        names.append(name)
        try:
            found.logprobs += next_tokens(server, model=name)
        except Refused as refusal:
            try:
                found.vectors += vectors(endpoint, False, model=name).vectors
            except Refused:
                raise Violation.of(refusal.failure, f"the router does not serve {name}: {refusal}") from None
    found.meaning["the router's models"] = ", ".join(names)
    return found


def loaded_in_turn(router: Endpoint) -> Iterator[str]:
    """The name of each of its models, once that is loaded. A router may unload one to make room for the next."""
    router.control = None  # a request that names no model is refused
    if not (names := sorted(_statuses(router))):
        raise Violation("the router lists no model", code="no-model")
    for name in names:
        _load(router, name)
        yield name


def _statuses(endpoint: Endpoint) -> dict[str, str]:
    """Some builds list the keys at the top of a preset as a model named `default`, which has no file."""
    with reading(listed := endpoint.get("/models")):
        real = (each for each in listed["data"] if each["id"] != "default" or _A_MODEL.search(str(each["status"])))
        return {each["id"]: each["status"]["value"] for each in real}


def _load(endpoint: Endpoint, name: str) -> None:
    """Some builds never notice that a child has died, so its last words are looked for in the log."""
    deadline, earlier = time.monotonic() + endpoint.timeout, len(endpoint.instance.log())
    if _statuses(endpoint)[name] == "unloaded":
        endpoint.post("/models/load", {"model": name})
    while True:
        status = _statuses(endpoint)[name]
        said = None if status in ("loaded", "sleeping") else _GIVES_UP.search(endpoint.instance.log()[earlier:])
        if said:
            raise Violation(f"the router cannot start {name}: {said.group().strip()[:240]}", code="model-not-started")
        if status != "loading":
            return
        if time.monotonic() > deadline:
            raise Hung(f"the router has not loaded {name} within {endpoint.timeout:g} s", code="never-ready")
        time.sleep(0.1)
