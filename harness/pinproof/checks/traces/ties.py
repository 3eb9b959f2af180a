"""Whether two greedy replies parted at a near-tie: both must have taken a token that the build finds likely there."""

from typing import Any

from pinproof.checks.traces.events import parse_body
from pinproof.checks.traces.replies import Said, read_choices
from pinproof.checks.traces.store import CHAT, MESSAGES, RESPONSES, Json
from pinproof.oracles.prediction import common_prefix
from pinproof.servers.clients.endpoint import reading
from pinproof.servers.clients.llama import LlamaServer

_RIVALS = 20
_LEFT_OUT = ("stream", "stream_options", "response_fields", "post_sampling_probs", "logprobs")


def with_logprobs(server: LlamaServer, route: str, request: Json, index: int) -> Said | None:
    """The same request again, in one piece and with each token's rivals."""
    body = {key: value for key, value in request.items() if key not in _LEFT_OUT}
    if route in (RESPONSES, MESSAGES):  # these give no logprobs, and the server turns them into a chat too
        route, body = CHAT, _as_chat(body)
    body |= {"logprobs": True, "top_logprobs": _RIVALS} if route == CHAT else {"n_probs": _RIVALS}
    reply = server.endpoint.send("POST", route, body)
    if reply.status != 200:
        return None
    with reading(response := parse_body(reply.body)):
        return read_choices(route, server.translated(response) if isinstance(response, dict) else response, body).get(
            index
        )


def _as_chat(body: Json) -> Json:
    def text(content: Any) -> Any:
        return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content

    turns = body.get("messages") or body.get("input") or []
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    opening = (
        [{"role": "system", "content": system}] if (system := body.get("system") or body.get("instructions")) else []
    )
    messages = [{"role": turn.get("role", "user"), "content": text(turn.get("content"))} for turn in opening + turns]
    limit = body.get("max_tokens") or body.get("max_output_tokens") or -1
    return {"messages": messages, "max_tokens": limit, "temperature": 0}


def margin_at_parting(steps: list[Json], one: str, other: str) -> float | None:
    """How far behind the best token the two texts' own tokens are, where they part. None if either is no candidate.

    `steps` are of a run that wrote their common start, perhaps after other text such as a thought."""
    texts = one.encode(errors="replace"), other.encode(errors="replace")
    shared = common_prefix(*texts)
    pieces = [bytes(step["bytes"]) for step in steps]
    written, margins = b"".join(pieces), []
    # Where in the run the texts begin: at the place from which it follows one of them furthest.
    starts = [start for start in range(len(written) + 1) if written.startswith(texts[0][:shared][:16], start)]
    origin = max(starts, key=lambda start: max(common_prefix(written[start:], text) for text in texts), default=0)
    position = -origin
    for step, piece in zip(steps, pieces, strict=True):
        if position > shared:
            break
        followed = written[origin : origin + max(position, 0)] == texts[0][: max(position, 0)]
        if followed and position + len(piece) >= 0:
            lead_in = written[origin + position : origin] if position < 0 else b""
            margins += _margins(step, [lead_in + text[max(position, 0) :] for text in texts], shared - position)
        position += len(piece)
    return min(margins, default=None)


def _margins(step: Json, rests: list[bytes], still_shared: int) -> list[float]:
    """For each pair of different tokens that go on as the two texts do, if one of them reaches the parting."""
    rivals = {rival["id"]: (bytes(rival["bytes"]), rival["logprob"]) for rival in step["top_logprobs"]}

    def fitting(rest: bytes) -> list[int]:
        return [token for token, (piece, _) in rivals.items() if (rest.startswith(piece) if piece else not rest)]

    def reaches(token: int) -> bool:
        return len(rivals[token][0]) > still_shared or not rivals[token][0]

    # Under a grammar the likeliest token of all may be barred, so the token that was taken sets the level.
    pairs = [(one, other) for one in fitting(rests[0]) for other in fitting(rests[1]) if one != other]
    return [max(abs(step["logprob"] - rivals[token][1]) for token in pair) for pair in pairs if any(map(reaches, pair))]
