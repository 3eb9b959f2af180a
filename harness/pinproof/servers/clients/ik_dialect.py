"""What ik's llama-server says in another way: it names tokens by their text alone, and may only log its drafts."""

import math
import re
import zlib
from collections.abc import Callable
from typing import Any

from pinproof.models import vocabulary

TokenOf = Callable[[bytes], int]
SPECULATION_FLAGS = frozenset({"-md", "-mtp", "--spec-type"})


def probe_token(piece: bytes) -> int:
    return vocabulary.IDS.get(piece, stand_in(piece))


def stand_in(piece: bytes) -> int:
    """For a token whose id cannot be found: negative, so that it compares but is never sent."""
    return -1 - zlib.crc32(piece)


def logged_drafts(log: str) -> tuple[int, int]:
    counts = re.findall(r"draft acceptance rate = .*\( *(\d+) accepted / *(\d+) generated\)", log)
    return sum(int(accepted) for accepted, _ in counts), sum(int(made) for _, made in counts)


def translate(reply: Any, token_of: TokenOf) -> Any:
    """Rewrite the reply's `completion_probabilities` in place, if they are ik's."""

    def named(text: str) -> dict[str, Any]:
        half = re.fullmatch(r"byte: \\x([0-9a-f]{2})", text)  # part of a character
        piece = bytes.fromhex(half[1]) if half else text.encode(errors="replace")
        return {"id": token_of(piece), "token": piece.decode(errors="replace"), "bytes": list(piece)}

    for step in reply.get("completion_probabilities") or []:
        if "content" in step:
            likely = [rival for rival in step.pop("probs") if rival["prob"]]
            rivals = [named(rival["tok_str"]) | {"logprob": math.log(rival["prob"])} for rival in likely]
            step |= named(step.pop("content")) | {"top_logprobs": rivals}
            step["logprob"] = next((rival["logprob"] for rival in rivals if rival["id"] == step["id"]), -math.inf)
    return reply
