"""How far two sound computations of one logprob may differ, in nats. docs/oracles.md has the measurements."""

import re
from dataclasses import dataclass
from typing import Any

from pinproof.builds.devices import CPU, DEVICES
from pinproof.errors import Violation
from pinproof.models.model import Model
from pinproof.models.own import read_metadata
from pinproof.oracles.distances import step_gap
from pinproof.servers.clients.llama import LlamaServer
from pinproof.servers.targets.launch import Launch

FLASH_ATTENTION = 0.15  # on a CPU it sums in half precision
EXACT_ATTENTION = 0.03
QUANTIZED = 0.4
UNKNOWN_SERVER = 0.2  # log-odds; moves a probability by at most 0.05

_FLOOR, _SAFETY = 0.05, 4
_Q8_0_FILE_TYPE = 7
_TEXTS = [
    "The harbour was quiet that morning, and the ferry to the islands",
    "def total(prices):\n    result = 0\n    for price in prices:\n",
    "river stone seven quickly lamp under the of green window because north",
]


@dataclass(frozen=True, order=True)
class Precision:
    explained: float  # the most noise that it accounts for
    widest: float  # the most tolerance that a build can earn with its noise
    name: str


HALF = Precision(0.15, 0.3, "16 bits or more")
EIGHT_BITS = Precision(0.45, 1.2, "8 bits")
FEWER_BITS = Precision(1.2, 2.0, "under 8 bits")


@dataclass(frozen=True)
class Noise:
    nats: float
    precision: Precision
    fixed: float | None = None  # a probe's tolerance, which does not depend on the build

    @property
    def tolerance(self) -> float:
        return self.fixed or round(min(max(_SAFETY * self.nats, _FLOOR), self.precision.widest), 3)


def for_probe(model: Model, device: str, launch: Launch | None = None) -> float:
    if model.quantized or (launch and _cache_precision(launch) is not HALF):
        nats = QUANTIZED
    else:
        exact = launch and launch.flash_attention is False and device == CPU.name
        nats = EXACT_ATTENTION if exact else FLASH_ATTENTION
    return nats * DEVICES[device].tolerance_factor


def _cache_precision(launch: Launch) -> Precision:
    types = [each.lower() for each in launch.cache_types if not re.fullmatch("b?f(16|32)", each, re.I)]
    return max((EIGHT_BITS if each == "q8_0" else FEWER_BITS for each in types), default=HALF)


def precision_of(server: LlamaServer, launch: Launch | None) -> Precision:
    """From the file where we have it. An attached server tells its model's size, but not its cache's type."""
    if launch is None:
        described = server.endpoint.send("GET", "/v1/models")
        meta = (described.json().get("data") or [{}])[0].get("meta") or {} if described.status == 200 else {}
        return EIGHT_BITS if 8 * meta.get("size", 0) >= 8.2 * meta.get("n_params", 1) else FEWER_BITS
    weights = HALF
    if launch.model.quantized:
        eight = read_metadata(launch.model.path).get("general.file_type") == _Q8_0_FILE_TYPE
        weights = EIGHT_BITS if eight else FEWER_BITS
    return max(weights, _cache_precision(launch))


def noise_of(server: LlamaServer) -> float:
    """Compare token-by-token decoding with evaluating the same tokens in one batch. Neither uses the prompt cache."""
    gaps = []
    for text in _TEXTS:
        prompt = server.tokenize(text, start=True)
        # Sampled, so that it stays as hard to predict as the checks' prompts; and long, as a batch of 64 tokens or
        # more takes other kernels than a small one.
        wandering: dict[str, Any] = {"temperature": 2, "seed": 1, "ignore_eos": True, "min_p": 0, "top_p": 1}
        stepwise = server.complete(prompt, 72, cache_prompt=False, **wandering)
        for index in range(len(stepwise.candidates) - 1, 1, -1)[:16:3]:
            for step in server.complete(prompt + stepwise.tokens[:index], 1, cache_prompt=False).candidates:
                gaps += [step_gap(step, stepwise.candidates[index])] if step else []
    if not gaps:
        raise Violation("the server gives no logprobs from which its noise could be measured", code="logprobs-missing")
    return round(max(gaps), 4)


def for_own_model(model: Model) -> float:
    """Where there is no llama-server to measure on."""
    return FEWER_BITS.widest / 2 if model.quantized else FLASH_ATTENTION
