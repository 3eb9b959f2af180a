"""How many cores a run takes when -n does not say."""

import os
from dataclasses import replace

from pinproof.config.spec import WORTH_A_RUN, Spec

_MOST_WORKERS = 8
_LARGE_FOLDERS = {"wire", "chat", "architectures", "explore"}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def needs_one_core(spec: Spec) -> bool:
    """Probes on a CPU do. A real model takes every core by itself, and a GPU or an attached server is only one."""
    return not (spec.model or spec.lines or spec.traces or spec.commands) and _has_many_cpus(spec)


def _has_many_cpus(spec: Spec) -> bool:
    return not (spec.device.is_gpu or spec.has_attached_pin)


def spread(spec: Spec, over: int) -> Spec:
    """Workers cost seconds to start, so a narrow run gets none. Nor does a user's code, which may not expect them."""
    narrow = spec.keyword or spec.check_ids or (0 < len(spec.only) < 3 and not _LARGE_FOLDERS.intersection(spec.only))
    stays = spec.workers or spec.checks or spec.client or spec.reference or "bench" in spec.only or spec.spares
    return spec if narrow or stays or not needs_one_core(spec) else _with_workers(spec, over)


def spread_probes(spec: Spec) -> Spec:
    """For a run by id of checks that use nothing of the user's."""
    is_large = len(spec.check_ids or ()) > WORTH_A_RUN
    return _with_workers(spec, cores()) if is_large and _has_many_cpus(spec) and not spec.workers else spec


def _with_workers(spec: Spec, count: int) -> Spec:
    return replace(spec, workers=str(min(count, _MOST_WORKERS))) if count > 1 else spec
