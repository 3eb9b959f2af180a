"""How far two sound computations of one logprob may differ, in nats. docs/oracles.md has the measurements."""

from typing import Any

from pinproof.clients.llama import LlamaServer
from pinproof.models.probes import Model
from pinproof.targets.launch import Launch

FLASH_ATTENTION = 0.15  # on a CPU it sums in half precision
EXACT_ATTENTION = 0.03
QUANTIZED = 0.4
CUDA_FACTOR = 2  # not measured on hardware
UNKNOWN_SERVER = 0.2  # log-odds; moves a probability by at most 0.05

_FLOOR, _CEILING, _SAFETY = 0.05, 2.0, 4
_TEXTS = [
    "The harbour was quiet that morning, and the ferry to the islands",
    "def total(prices):\n    result = 0\n    for price in prices:\n",
    "river stone seven quickly lamp under the of green window because north",
]


def for_probe(model: Model, device: str, launch: Launch | None = None) -> float:
    if model.quantized or (launch and launch.kv_type):
        nats = QUANTIZED
    else:
        nats = EXACT_ATTENTION if launch and launch.flash_attention is False and device == "cpu" else FLASH_ATTENTION
    return nats * (CUDA_FACTOR if device == "cuda" else 1)


def measure(server: LlamaServer) -> float:
    """Compare token-by-token decoding with evaluating the same tokens in one batch. Neither uses the prompt cache,
    and the result is capped, so a broken engine cannot earn itself a wide tolerance."""
    noise = 0.0
    for text in _TEXTS:
        prompt = server.tokenize(text, start=True)
        # Sampled, so that it stays as hard to predict as the checks' prompts; and long, as a batch of 64 tokens or
        # more takes other kernels than a small one.
        wandering: dict[str, Any] = {"temperature": 2, "seed": 1, "ignore_eos": True, "min_p": 0, "top_p": 1}
        stepwise = server.complete(prompt, 72, cache_prompt=False, **wandering)
        for index in range(len(stepwise.candidates) - 1, 1, -1)[:16:3]:
            batched = server.complete(prompt + stepwise.tokens[:index], 1, cache_prompt=False).candidates
            best = list(stepwise.candidates[index].items())[:3]
            noise = max(
                [noise, *(abs(value - step[token]) for step in batched for token, value in best if token in step)]
            )
    return round(min(max(_SAFETY * noise, _FLOOR), _CEILING), 3)


def for_own_model(model: Model) -> float:
    """Where there is no llama-server to measure on."""
    return _CEILING / 2 if model.quantized else FLASH_ATTENTION
