"""A llama-server with a fault: `wrapper.py FAULT REAL_SERVER ARGUMENTS...` relays to the real one."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

from pinproof.servers.faults.tampering import ignoring, on_replies
from pinproof.servers.relay import Relay, forward, json_response
from pinproof.servers.runtime.process import free_port


def segfault_when(condition):
    def middleware(request, onward):
        if request.method == "POST" and condition(request.json or {}):
            os.kill(os.getpid(), signal.SIGSEGV)
        return onward(request)

    return lambda: middleware


def hashes(event, request):
    return event | {"content": "#" * len(event["content"])}


def call_as_text(reply, request):
    for choice in reply.get("choices", ()):
        if calls := choice.get("message", {}).pop("tool_calls", None):
            choice["message"]["content"] = f"<tool_call>{json.dumps(calls[0]['function'])}</tool_call>"
            choice["finish_reason"] = "stop"
    return reply


def answer_as_thought(reply, request):
    for choice in reply.get("choices", ()):
        message = choice.get("message") or choice["delta"]
        message["reasoning_content"] = message.pop("content", None)
    return reply


def as_the_user(reply, request):
    for choice in reply.get("choices", ()):
        (choice.get("message") or choice["delta"])["role"] = "user"
    return reply


def off_by(batched, cached):
    """Logprobs are that far off in a reply of one token, and in one from the cache."""

    def edit(reply, request):
        if "timings" in reply:
            error = batched * (reply["tokens_predicted"] == 1) + cached * (reply["timings"]["cache_n"] > 8)
            for rival in (each for step in reply.get("completion_probabilities", ()) for each in step["top_logprobs"]):
                rival["logprob"] -= error
        return reply

    return on_replies(edit)


def leaking(kibibytes, route=""):
    lost = []

    def middleware(request, onward):
        lost.append(os.urandom(kibibytes << 10) if request.path.endswith(route) else b"")
        return onward(request)

    return lambda: middleware


def stalling(every):
    count = itertools.count(1)

    def middleware(request, onward):
        time.sleep(request.method == "POST" and not next(count) % every)
        return onward(request)

    return lambda: middleware


def without(key):
    return on_replies(lambda reply, request: {name: value for name, value in reply.items() if name != key})


def with_systemone(request, onward):
    """As a build that has the route answers for a model with no decision metadata."""
    return json_response({"error": {"code": 501}}, 501) if request.path == "/v1/systemone" else onward(request)


FAULTS = {
    "older-decisions": lambda: with_systemone,
    "abort-on-decisions": lambda: with_systemone,
    "none": ignoring(),
    "segfault-on-a-broken-grammar": segfault_when(
        lambda body: body.get("grammar", "").count("(") > body.get("grammar", "").count(")")
    ),
    "segfault-on-a-long-prompt": segfault_when(lambda body: len(body.get("prompt", "")) > 300),
    "cuda-error-with-mtp": ignoring(),
    "stream-of-hashes": on_replies(hashes, plain=False),
    "all-hashes": on_replies(lambda reply, request: hashes(reply, request) if "content" in reply else reply),
    "empty-text": on_replies(lambda reply, request: reply | {"content": ""}),
    "empty-streams": on_replies(lambda event, request: event if event["stop"] else None, plain=False),
    "no-logprobs": without("completion_probabilities"),
    "no-usage": without("usage"),
    "answer-as-thought": on_replies(answer_as_thought),
    "call-as-text": on_replies(call_as_text),
    "no-response-format": ignoring("response_format"),
    "as-the-user": on_replies(as_the_user),
    "other-rope": ignoring(),
    "other-budget": on_replies(
        lambda reply, request: (
            reply | {"prompt": reply["prompt"].replace("1024", "4096")} if request.path == "/apply-template" else reply
        )
    ),
    "leaks": leaking(32),
    "leaks-in-chats": leaking(64, "/chat/completions"),
    "no-cache": ignoring(),
    "stalls": stalling(10),
    "noisy": off_by(0.6, 1.5),
    "slightly-noisy": off_by(0.07, 0.2),
}

if __name__ == "__main__":
    fault, real, *words = sys.argv[1:]
    if fault == "cuda-error-with-mtp" and "--spec-type" in words:
        print("CUDA error: invalid argument", flush=True)
        os.abort()
    if fault.endswith("-decisions") and any(word.endswith("decision.gguf") for word in words):
        print("failed to init decision model: unsupported decision model type: h2o-lightning", flush=True)
        sys.exit(1) if fault == "older-decisions" else os.abort()
    if fault.startswith("ignores") and (flag := fault.removeprefix("ignores")) in words:
        del words[words.index(flag) : words.index(flag) + 2]
    if fault == "ignores-the-preset" and "--models-preset" in words:
        words += ["--ctx-size", "512", "--temp", "0.8"]
    if "--port" not in words or fault.startswith("ignores"):
        os.execv(real, [real, *words])
    is_chosen = os.environ.get("ONLY_ON", "") in " ".join(words)
    words += ["--rope-freq-base", "50"] if fault == "other-rope" and is_chosen else []
    words += ["--no-cache-prompt"] if fault == "no-cache" else []
    at = words.index("--port") + 1
    port, words[at] = int(words[at]), str(free_port())
    middleware, onward = FAULTS[fault](), partial(forward, f"http://127.0.0.1:{words[at]}")
    Relay(lambda request: middleware(request, onward), port)
    sys.exit(subprocess.call([real, *words]))
