"""What a launch line comes to on a running server, defaults included. `diff` holds NEW's to OLD's."""

import hashlib
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from pinproof.errors import Refused
from pinproof.servers.clients.endpoint import Endpoint, reading
from pinproof.servers.targets.answers import WHOLE_CHARACTER, loaded_in_turn
from pinproof.system.outlet import cleared

Meaning = dict[str, Any]
_SAMPLER_DEFAULTS = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "xtc_probability", "mirostat"),
    *("repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty", "dry_multiplier"),
)
# Some templates print today's date, which may change between the two runs.
_DATE = re.compile(
    r"\d{4}\D\d{1,2}\D\d{1,2}|\d{1,2}\W+(\d{1,2}|[A-Z][a-z]+)\W+20\d\d|[A-Z][a-z]+ (\d{1,2}\w*,? )?20\d\d|\d\d(:\d\d)+"
)
_CONVERSATION = [
    {"role": "user", "content": "Name a sea."},
    {"role": "assistant", "content": "The Baltic."},
    {"role": "user", "content": "Another."},
]


def sizes(context: int, slots: int) -> Meaning:
    return {"context for each slot": context, "slots": slots}


def settings_in_use(endpoint: Endpoint, **fields: Any) -> Meaning:
    """What a request gets that leaves the sampler to the server."""
    reply = endpoint.post("/completion", {"prompt": "Hello", "n_predict": 1, **WHOLE_CHARACTER, **fields})
    with reading(reply):
        return dict(reply["generation_settings"])


def defaults(endpoint: Endpoint, **fields: Any) -> Meaning:
    """The sampler's, and the prompt of a chat."""
    used = settings_in_use(endpoint, **fields)
    found = {name: round(used[name], 4) for name in _SAMPLER_DEFAULTS if name in used}
    reply = endpoint.send("POST", "/apply-template", {"messages": _CONVERSATION, **fields})
    text = cleared(reply.json()["prompt"]) if reply.status == 200 else ""
    prompt = re.sub(r"\d+", "0", text) if reply.status == 200 else f"HTTP {reply.status}"
    found["the numbers in the prompt of a chat"] = " ".join(re.findall(r"\d+", _DATE.sub("", text)))[:200]
    shown = prompt if len(prompt) < 300 else f"{prompt[:200]}... ({hashlib.sha256(prompt.encode()).hexdigest()[:8]})"
    return found | {"the prompt of a chat": repr(shown)}


def of_a_router(endpoint: Endpoint) -> Meaning:
    found: Meaning = {}
    for name in loaded_in_turn(endpoint):
        with reading(properties := endpoint.get(f"/props?{urlencode({'model': name})}")):
            own = sizes(properties["default_generation_settings"]["n_ctx"], properties["total_slots"])
        with suppress(Refused):  # a model of embeddings may write no text
            own |= defaults(endpoint, model=name)
        found |= {f"{setting} of {name}": value for setting, value in own.items()}
    return found
