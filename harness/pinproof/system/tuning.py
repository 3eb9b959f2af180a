"""Settings of the interpreter and its libraries."""

import gc
import os


def tune_process() -> None:
    """For a process of pinproof's own, never for a user's pytest."""
    # The reference model's matrices are tiny; BLAS threads would only take cores from the engines.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # imports and collection make many objects, and hardly any garbage


def settle_memory() -> None:
    """Once the checks are collected. What is alive now stays, so later collections are short and can be frequent."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(2000)
