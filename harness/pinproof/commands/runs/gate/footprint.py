"""What one new server costs apart from speed: memory, its growth, device buffers and the time until it is ready."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from pinproof.checks.speed import workloads
from pinproof.errors import Unsupported
from pinproof.servers.clients.endpoint import Endpoint
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.runtime.gpu_memory import held_by
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.subjects import Ik

# The probe's KV cache then outweighs the program's own tables, as a real model's does.
_CONTEXT = 65536
_PROMPTS = [f"{word} left a quiet harbour before dawn" for word in ("The ferry", "A trawler", "One yacht", "No barge")]
_MOST_IN_A_ROUND, _FEWEST_IN_A_ROUND, _ROUNDS = 100, 8, 3
_BUFFER = re.compile(r"\b(?!CPU)[A-Za-z]+(?:\d+|_Split) +(?:\w+ )?buffer size = +([\d.]+) MiB")
MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Footprint:
    ready_seconds: float
    device_mebibytes: float | None  # None on a CPU
    peak_mebibytes: float | None  # None where the server's processes cannot be seen
    growth_kibibytes: float | None  # for each request
    requests: int  # in each round
    gpu_mebibytes: float | None = None  # None without NVIDIA's driver
    gpu_growth_kibibytes: float | None = None  # for each request


def footprint(target: Engine | Ik, seconds: float, requests: int = 0) -> Footprint:
    """Each round has that many `requests`, or else as many as fit in a share of `seconds`."""
    if target.attached:
        raise Unsupported("an attached server is not started here, and its memory cannot be seen")
    endpoint, ask = _exercised(target)
    deadline, sent = time.monotonic() + seconds / _ROUNDS, 0
    # The first round fills the caches and the allocator's arenas.
    while sent < (requests or _MOST_IN_A_ROUND):
        for prompt in _PROMPTS:
            ask(prompt)
        sent += len(_PROMPTS)
        if not requests and sent >= _FEWEST_IN_A_ROUND and time.monotonic() > deadline:
            break
    samples, on_gpu = [endpoint.instance.memory()], [_on_the_gpu(endpoint)]
    for _ in range(_ROUNDS - 1):
        for prompt in _PROMPTS * (sent // len(_PROMPTS)):
            ask(prompt)
        samples.append(endpoint.instance.memory())
        on_gpu.append(_on_the_gpu(endpoint))
    held = list(filter(None, on_gpu)) if all(on_gpu) else []
    seen = [each for each in samples if each] if all(samples) else []
    # A leak grows in every round. An allocator takes a step now and then.
    steps = [(after.held - before.held) / 1024 / sent for before, after in pairwise(seen)]
    buffers = list(map(float, _BUFFER.findall(endpoint.start_log)))
    return Footprint(
        ready_seconds=endpoint.ready_seconds,
        device_mebibytes=sum(buffers) if buffers and target.host.device.is_gpu else None,
        peak_mebibytes=max(each.peak for each in seen) / MEBIBYTE if seen else None,
        growth_kibibytes=max(min(steps), 0) if steps else None,
        requests=sent,
        gpu_mebibytes=max(held) / MEBIBYTE if held else None,
        gpu_growth_kibibytes=max(min(after - before for before, after in pairwise(held)), 0) / 1024 / sent
        if held
        else None,
    )


def _on_the_gpu(endpoint: Endpoint) -> int | None:
    return held_by(endpoint.instance.pids()) if endpoint.command and endpoint.command.gpus is not None else None


def _exercised(target: Engine | Ik) -> tuple[Endpoint, Callable[[str], object]]:
    if isinstance(target, Ik):
        driver = target.driver(private=True, mtp=False)
        tokens = {prompt: driver.tokenize(prompt) for prompt in _PROMPTS}
        return driver.endpoint, lambda prompt: driver.generate(tokens[prompt], 2)
    if deployment := workloads.deployment_of(target):
        deployed = deployment.private_server()
        if not deployment.line.generates:
            return deployed.endpoint, lambda prompt: deployment.require_answer(deployed)
    else:
        deployed = target.server(private=True, context=2048 if target.host.model_under_test else _CONTEXT)
    return deployed.endpoint, partial(_ask, deployed)


def _ask(server: LlamaServer, prompt: str) -> None:
    """Half go as chats, one of them streamed. The checks judge their replies: a model need not have a template."""
    if prompt in _PROMPTS[:2]:
        server.complete(prompt, 2, n_probs=0, ignore_eos=True)
    else:
        chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 2, "temperature": 0}
        server.endpoint.send("POST", "/v1/chat/completions", chat | {"stream": prompt == _PROMPTS[-1]})
