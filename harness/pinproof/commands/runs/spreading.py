"""How many cores a run takes when -n does not say."""

import os
from dataclasses import replace

from pinproof.config.spec import Spec

_MOST_WORKERS = 8
_LARGE_FOLDERS = {"wire", "chat", "architectures", "explore"}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def needs_one_core(spec: Spec) -> bool:
    """Probes on a CPU do. A real model takes every core by itself, and a GPU or an attached server is only one."""
    own = spec.model or spec.lines or spec.traces or spec.commands or spec.device.is_gpu
    return not (own or any(pin.is_attached for pin in spec.pins.values()))


def spread(spec: Spec, over: int) -> Spec:
    """Workers cost seconds to start, so a narrow run gets none. Nor does a user's code, which may not expect them."""
    narrow = spec.keyword or spec.check_ids or (0 < len(spec.only) < 3 and not _LARGE_FOLDERS.intersection(spec.only))
    stays = spec.workers or spec.checks or spec.client or spec.reference or "bench" in spec.only
    if over < 2 or narrow or stays or not needs_one_core(spec):
        return spec
    return replace(spec, workers=str(min(over, _MOST_WORKERS)))
