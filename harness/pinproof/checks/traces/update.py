"""Answers a trace's requests again, to store the new replies."""

import difflib
import json
from collections.abc import Callable
from pathlib import Path
from typing import IO

from pinproof.checks.traces import replay
from pinproof.checks.traces.choice import chosen_reply
from pinproof.checks.traces.drift import Drift, change_of_kind
from pinproof.checks.traces.generations import keys_of
from pinproof.checks.traces.replies import WRONG_SHAPE, Said, is_greedy, read_choices
from pinproof.checks.traces.secrets import credentials_in
from pinproof.checks.traces.store import SYSTEMONE, Recorded, header_line, read_exchanges
from pinproof.checks.traces.structure import structural_fault
from pinproof.errors import CannotVerify
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.system import outlet
from pinproof.system.files import read_text


def _choices(exchange: Recorded) -> list[Said]:
    try:
        readable = exchange.status == 200 and exchange.path != SYSTEMONE
        return list(read_choices(exchange.path, exchange.response, exchange.request).values()) if readable else []
    except WRONG_SHAPE:
        return []


def _gist(exchange: Recorded) -> list[str]:
    """What a person compares of a reply."""
    lines = []
    for said in _choices(exchange):
        lines += [*(f"[thought] {line}" for line in said.thought.splitlines()), *said.text.splitlines()]
        lines += [*map(str, said.tool_calls), *filter(None, [said.error, " ".join(f"{n:.3f}" for n in said.numbers)])]
        lines.append(f"[{said.stop}, {said.prompt_tokens} prompt tokens]")
    rounded = json.loads(json.dumps(exchange.response), parse_float=lambda text: round(float(text), 3))
    return lines or [f"[HTTP {exchange.status}]", *json.dumps(rounded, indent=1, ensure_ascii=False).splitlines()]


def _loss(old: Recorded, new: Recorded) -> Drift | None:
    """What would make the trace a worse golden than it was."""
    if old.status == 200 != new.status or new.status >= 500 > old.status:
        return Drift(f"the server answers HTTP {new.status}", str(new.response)[:200])
    if _choices(old) and not _choices(new):
        return Drift("the reply has the wrong shape")
    for was, now in zip(_choices(old), _choices(new), strict=False):
        lost = change_of_kind(was, now) if is_greedy(old.request) or was.tool_calls else None
        if found := lost or (
            None if was.numbers or structural_fault(old.request, was, was) else structural_fault(old.request, was, now)
        ):
            return found
    return None


def update_trace(
    path: Path,
    output: IO[str],
    serving: Callable[[str], Endpoint],
    pin: str,
    show: Callable[[str], None],
    launch: str = "",
    force: bool = False,
) -> int:
    """Write the new trace to `output`, show each difference, and count the replies that changed."""
    changed = 0
    for index, old in enumerate(read_exchanges(path)):
        endpoint = serving(old.path)
        if not index:
            replay.require_same_model(path, endpoint)
            output.write(header_line(replay.model_fingerprint(endpoint), pin, launch))
        keys, new = list(filter(None, [endpoint.api_key])), replay.send(endpoint, old)
        new.response = chosen_reply(new, keys)
        outlet.withhold(dict.fromkeys(stored := credentials_in(old.request, old.response), outlet.HIDDEN))
        if credentials_in({}, new.response, keys).keys() - stored.keys():
            raise CannotVerify(f"{old.where}: the new reply holds a credential, so no trace was changed")
        if (loss := _loss(old, new)) and (not force or new.status >= 500):
            advice = "" if new.status >= 500 else "; check the launch line, or pass --force to store it all the same"
            raise CannotVerify(f"{old.where}: {loss}, so no trace was changed{advice}")
        lines = list(difflib.unified_diff(_gist(old), _gist(new), old.where, f"on {pin}", lineterm="", n=1))
        for line in lines:
            show(line)
        changed += bool(lines)
        output.write((new if lines or keys_of(old.response) != keys_of(new.response) else old).line())
    if not output.tell():
        output.write(read_text(path))
    return changed
