"""Weights for any architecture, chosen by a tensor's name so that activations stay near unit size.

The architectures' goldens depend on every number here.
"""

import math
import re
import zlib
from typing import Any

import numpy as np

from pinproof.models.header import Shape

_VOCABULARY = re.compile(r"(token_embd|output)\.weight")
_NEAR_ONE = re.compile(r"norm|_ln\b|scale|ssm_d$|time_mix_k_[ka]")


def layer_of(name: str) -> int | None:
    return int(found[1]) if (found := re.search(r"\bblk\.(\d+)\.", name)) else None


def role_of(name: str) -> str:
    """A tensor's name with N for its layer."""
    return re.sub(r"\bblk\.\d+\.", "blk.N.", name)


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode())


def normal(name: str, shape: Shape) -> Any:
    """In numpy's order. RandomState's stream is frozen, which Generator's is not."""
    return np.random.RandomState(seed_of(name)).standard_normal(shape[::-1])


def is_matrix(name: str, shape: Shape) -> bool:
    """Whether its values are plain noise around zero, of the size 1 / sqrt(row length)."""
    special = _NEAR_ONE.search(name) or re.search(r"\.bias$|ssm_a$|lerp|time_mix_(decay|first)\.", name)
    return len(shape) > 1 and not special


def seeded(name: str, shape: Shape) -> Any:
    noise = normal(name, shape)
    if is_matrix(name, shape):
        values = noise / math.sqrt(shape[0]) * (2 if _VOCABULARY.fullmatch(name) else 1)
    elif name.endswith("ssm_a"):
        values = -np.exp(0.5 * noise - 1.5)
    elif "rope_f" in name:
        values = 1 + np.abs(noise)
    elif "lerp" in name:
        values = 0.5 + 0.15 * noise
    elif "time_mix_decay." in name:
        values = 0.5 * noise - 1
    elif "attn_sinks" in name:
        values = 2 + noise  # large enough to take a share of the attention
    elif _NEAR_ONE.search(name) and not name.endswith(".bias"):
        values = 1 + 0.1 * noise
    else:
        values = 0.1 * noise
    return values.astype(np.float32)
