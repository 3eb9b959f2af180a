"""Answers a trace's requests again, to store the new replies."""

import difflib
import json
from collections.abc import Callable
from pathlib import Path
from typing import IO

from pinproof.clients.endpoint import Endpoint
from pinproof.errors import CannotVerify
from pinproof.files import read_text
from pinproof.traces import replay
from pinproof.traces.capture import cleaned
from pinproof.traces.replies import read_reply
from pinproof.traces.store import SYSTEMONE, Recorded, header_line, read_exchanges


def _gist(exchange: Recorded) -> list[str]:
    """What a person compares of a reply."""
    try:
        if exchange.status == 200 and exchange.path != SYSTEMONE:
            said = read_reply(exchange.path, exchange.response)
            return [
                *said.text.splitlines(),
                *map(str, said.tool_calls),
                f"[{said.stop}, {said.prompt_tokens} prompt tokens]",
            ]
    except (LookupError, TypeError, AttributeError):
        pass
    rounded = json.loads(json.dumps(exchange.response), parse_float=lambda text: round(float(text), 3))
    return [f"[HTTP {exchange.status}]", *json.dumps(rounded, indent=1, ensure_ascii=False).splitlines()]


def update_trace(
    path: Path, output: IO[str], serving: Callable[[str], Endpoint], pin: str, show: Callable[[str], None]
) -> int:
    """Write the new trace to `output`, show each difference, and count the replies that changed."""
    changed = 0
    for index, old in enumerate(read_exchanges(path)):
        endpoint = serving(old.path)
        if not index:
            replay.require_same_model(path, endpoint)
            output.write(header_line(replay.model_fingerprint(endpoint), pin))
        new = cleaned(replay.send(endpoint, old), [endpoint.api_key])
        if new.status >= 500 > old.status:
            raise CannotVerify(f"{old.where}: the server failed with HTTP {new.status}, so no trace was changed")
        lines = list(difflib.unified_diff(_gist(old), _gist(new), old.where, f"on {pin}", lineterm="", n=1))
        for line in lines:
            show(line)
        changed += bool(lines)
        output.write((new if lines else old).line())
    if not output.tell():
        output.write(read_text(path))
    return changed
