"""Chooses what a trace keeps of an exchange."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pinproof.checks.traces.secrets import credentials_in, offered, redacted
from pinproof.checks.traces.store import SYSTEMONE, Json, Recorded, read_exchanges
from pinproof.errors import PinproofError
from pinproof.oracles.surface import surface
from pinproof.system import outlet

# These differ from run to run and from machine to machine, and would bury a diff.
_VOLATILE = {"generation_settings", "prompt", "id", "created", "model", "system_fingerprint", "id_slot", "__verbose"}
_OF_A_PROXY = {"user", "metadata", "provider_specific_fields", "safety_identifier"}
_INNER_FIELDS = {
    "messages": {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content"},
    "tools": {"type", "function", "name", "description", "parameters", "input_schema", "strict"},
    "stream_options": {"include_usage"},
}


class HoldsCredential(Exception):
    """An edited prompt would no longer give the recorded reply, so the exchange cannot be stored."""


def unread_fields(exchange: Recorded) -> list[str]:
    """Those of the request that no known build reads, and that this one does not echo among its settings."""
    events = exchange.response if isinstance(exchange.response, list) else [exchange.response]
    settings = next((each.get("generation_settings") for each in reversed(events) if isinstance(each, dict)), None)
    read = surface().field_names | set(settings if isinstance(settings, dict) else ())
    return [name for name in exchange.request if name not in read]


def chosen(exchange: Recorded, keys: Iterable[str] = ()) -> Recorded:
    """`keys` are the credentials that came with the request."""
    unread = unread_fields(exchange)
    request = {name: value for name, value in exchange.request.items() if name not in unread}
    keys = [*keys, *offered({name: exchange.request[name] for name in unread})]
    request |= {name: _only(request[name], inner) for name, inner in _INNER_FIELDS.items() if name in request}
    response = chosen_reply(exchange, keys)
    if found := credentials_in(request, response, keys):
        raise HoldsCredential(", ".join(sorted(set(found.values()))))
    return Recorded(exchange.path, request, exchange.status, response, exchange.where)


def chosen_reply(exchange: Recorded, keys: list[str]) -> Any:
    def lean(event: Any) -> Any:
        if not isinstance(event, dict):
            return event if exchange.status == 200 else redacted(event, keys)
        kept = {key: value for key, value in event.items() if key not in _VOLATILE and not offered({key: "some"})}
        if exchange.path != SYSTEMONE and "model" in event and event["model"] == exchange.request.get("model"):
            kept["model"] = event["model"]  # a client may count on the echo
        if isinstance(timings := kept.get("timings"), dict):
            kept["timings"] = {key: value for key, value in timings.items() if key.endswith(("_n", "_accepted"))}
        return (
            redacted(kept, keys)
            if exchange.status != 200 or kept.get("error")
            else _of_the_engine(kept, exchange.request.get("model"))
        )

    return list(map(lean, exchange.response)) if isinstance(exchange.response, list) else lean(exchange.response)


@cache
def withhold_what_it_holds(trace: Path) -> None:
    """A trace that was written by hand, or with no scanner, may hold a credential that a failure would quote."""
    with suppress(PinproofError):
        for exchange in read_exchanges(trace):
            outlet.withhold(dict.fromkeys(credentials_in(exchange.request, exchange.response), outlet.HIDDEN))


def _only(value: Any, names: set[str]) -> Any:
    if isinstance(value, list):
        return [_only(each, names) for each in value]
    return {key: item for key, item in value.items() if key in names} if isinstance(value, dict) else value


def _of_the_engine(event: Json, asked_for: object) -> Json:
    """Without what a proxy adds, or a model's name that came from the environment. A stream has both further down."""
    kept = {key: value for key, value in event.items() if key not in _OF_A_PROXY and not key.startswith("_")}
    for key, value in kept.items():
        if key in ("response", "message", "usage") and isinstance(value, dict):
            kept[key] = _of_the_engine(value, asked_for)
        elif key == "model" and value != asked_for:
            kept[key] = outlet.cleared_json(value)
    return kept
