"""Faults that a user's own program meets. The selftest brings a program of its own."""

import sys

from pinproof.config.targets import LLAMA
from pinproof.servers.faults.mutant import Forward, Mutant
from pinproof.servers.faults.tampering import Json, Maker, ignoring, on_replies
from pinproof.servers.relay import Request, Response, json_response

_SOURCE = """import json, os, urllib.request
prompt = "The ferry left a quiet harbour before dawn."
for more in (" Who left?", " When?"):
    body = {"prompt": (prompt := prompt + more), "n_predict": 4, "temperature": 0.5, "seed": 1}
    body = json.dumps(body | {"grammar": 'root ::= [0-9]{3}'}).encode()
    url = os.environ["PINPROOF_BASE_URL"] + "/completion"
    reply = urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
    assert json.load(reply)["content"]
"""
PROGRAM = (sys.executable, "-c", _SOURCE)


def _met(name: str, catchers: dict[str, str], middleware: Maker) -> Mutant:
    patterns = {f"deployment/test_program.py::test_program_{check}": reason for check, reason in catchers.items()}
    return Mutant(f"program-{name}", "deployment", LLAMA.name, patterns, middleware=middleware)


def _refusing(temperature: float) -> Maker:
    def middleware(request: Request, forward: Forward) -> Response:
        if isinstance(body := request.json, dict) and "grammar" in body and body.get("temperature") == temperature:
            return json_response({"error": {"code": 400, "message": "planted"}}, 400)
        return forward(request)

    return lambda: middleware


def _claims_the_whole_prompt(reply: Json, request: Request) -> Json:
    if "timings" not in reply:
        return reply
    return reply | {"timings": reply["timings"] | {"cache_n": reply["tokens_evaluated"], "prompt_n": 0}}


MUTANTS = [
    _met("is-refused", {"succeeds": "exits with 1", "is_served": "HTTP 400"}, _refusing(0.5)),
    _met("loses-its-grammar", {"is_served": "grammar"}, ignoring("grammar")),
    _met("is-told-of-false-reuse", {"reuses_the_cache": "it counts"}, on_replies(_claims_the_whole_prompt)),
    _met("is-refused-when-greedy", {"gets_its_answers": "is now refused"}, _refusing(0)),
]
