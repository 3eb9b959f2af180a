"""Faults in the embedding and rerank routes of a real llama-server."""

from collections.abc import Callable

from pinproof.mutants.chat import Json, editing
from pinproof.servers.faults.mutant import Middleware, Mutant

_OPENAI, _NATIVE, _RERANK = "/v1/embeddings", "/embedding", "/v1/rerank"


def _drops_the_first_word(body: Json) -> None:
    if "content" in body:
        body["content"] = body["content"].partition(" ")[2]
    else:
        body["input"] = [text.split(" ", 1)[-1] for text in body["input"]]


def _swaps_two(body: Json, reply: Json) -> None:
    if len(entries := reply["data"]) > 1:
        entries[0]["embedding"], entries[1]["embedding"] = entries[1]["embedding"], entries[0]["embedding"]


def _doubles(body: Json, reply: Json) -> None:
    for entry in reply["data"]:
        entry["embedding"] = [2 * number for number in entry["embedding"]]


def _cuts_long_inputs(body: Json) -> None:
    body["input"] = [text[:60].rpartition(" ")[0] if len(text) > 60 else text for text in body["input"]]


def _takes_one_norm_for_another(body: Json) -> None:
    if body.get("embd_normalize") == 1:
        body["embd_normalize"] = 0


def _embeddings(name: str, middleware: Callable[[], Middleware], catchers: dict[str, str]) -> Mutant:
    patterns = {f"embeddings/*::test_{check}": reason for check, reason in catchers.items()}
    return Mutant(f"embeddings-{name}", "embeddings", "llama", patterns, middleware=middleware)


_AWAY = "away from the reference|has the shape"

MUTANTS = [
    _embeddings(
        "drop-the-first-word",
        editing(_OPENAI, _NATIVE, request=_drops_the_first_word),
        dict.fromkeys(("pooling", "no_pooling", "base64"), _AWAY),
    ),
    _embeddings("are-not-of-unit-length", editing(_OPENAI, reply=_doubles), {"pooling": _AWAY}),
    _embeddings("swap-two-of-a-batch", editing(_OPENAI, reply=_swaps_two), {"batch_is_each_alone": _AWAY}),
    _embeddings("cut-a-long-input", editing(_OPENAI, request=_cuts_long_inputs), {"input_over*": "long input"}),
    _embeddings("take-one-norm-for-another", editing(_NATIVE, request=_takes_one_norm_for_another), {"normal*": _AWAY}),
    _embeddings(
        "rank-without-the-query",
        editing(_RERANK, request=lambda body: body.update(query="the")),
        {"scores": "scores"},
    ),
    _embeddings(
        "rank-the-worst-first",
        editing(_RERANK, reply=lambda body, reply: reply["results"].reverse()),
        {"best_come_first": "the order is"},
    ),
]
