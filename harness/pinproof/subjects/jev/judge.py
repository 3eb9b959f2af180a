"""Answers questions about a state: the shared prefix is decoded once, and then its jobs."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from ..serving import EngineError
from . import questions
from .engine import BATCH, JOBS_IN_A_BATCH, MAX_PROMPT_TOKENS, Engine
from .memory import Memory, Tokens
from .wire import Question, invalid

MAX_JOBS = 4096
MAX_REQUEST_TOKENS = 2_000_000  # summed over the jobs' whole prompts
FAST_BATCH = 64  # on a CPU, a batch of fewer tokens takes slower kernels, and so more time than one of this many


def _shared_length(sequences: Sequence[Any]) -> int:
    return len(os.path.commonprefix(sequences))  # noqa: RUF071 - these are tokens, not paths


def _worth_sharing(prompts: list[Tokens], state_length: int, shared: int) -> int:
    """Jobs that are too short for a fast batch each take over some of what they have in common after the state."""
    lacking = max(FAST_BATCH - sum(len(prompt) - shared for prompt in prompts), 0)
    fewer = shared - math.ceil(lacking / len(prompts))
    return fewer if fewer >= state_length else shared


def _batches(jobs: list[Tokens]) -> Iterator[list[Tokens]]:
    batch: list[Tokens] = []
    for job in jobs:
        if len(batch) == JOBS_IN_A_BATCH or sum(map(len, batch)) + len(job) > BATCH:
            yield batch
            batch = []
        batch.append(job)
    yield batch


def _sigmoid(lead: float) -> float:
    if not math.isfinite(lead):
        raise EngineError("the model's logits are not finite, so there is no answer")
    return 1 / (1 + math.exp(min(-lead, 700)))


class Judge:
    def __init__(self, engine: Engine, snapshot_bytes: int, batched: bool = True) -> None:
        self._engine = engine
        self._memory = Memory(engine, snapshot_bytes)
        self._lock = threading.Lock()
        # A warm-up that also finds out whether this model can roll back.
        warm_up = tuple(engine.tokenize(questions.head(engine.bos_text, "warm up")))
        with engine.watchdog.watching():
            self._memory.seek(warm_up)
            engine.yes_lead()  # waits for the device, so that one which has failed is never reported ready
            self._memory.seek(warm_up[:1])
            # A recurrent state would have to be copied for each job.
            self._batched = batched and self._memory.can_cut
            if self._batched:
                engine.make_room_for_jobs()
                self._memory.reset()

    def judge(self, state: Any, asked: dict[str, Question]) -> tuple[dict[str, Any], int, int]:
        """The answers, `usage.input_tokens`, and the number of tokens that were really decoded."""
        head = questions.head(self._engine.bos_text, state)
        head_tokens = tuple(self._engine.tokenize(head)[:-1])  # the last one may merge with what follows
        prompts = self._prompts(head, len(head_tokens), asked)
        state_length = _shared_length([head_tokens, *prompts])
        shortest = min(map(len, prompts))
        if shortest <= state_length:
            state_length = 0
        shared = min(_shared_length(prompts), shortest - 1) if len(prompts) > 1 and state_length else state_length
        if self._batched:
            shared = _worth_sharing(prompts, state_length, shared)
        with self._lock, self._engine.watchdog.watching():
            before = self._memory.decoded
            try:
                yes = iter(self._run(prompts, state_length, shared))
            except Exception:
                self._memory.reset()
                raise
            decoded = self._memory.decoded - before
        answers = {
            name: questions.answer(question, [next(yes) for _ in range(questions.job_count(question))])
            for name, question in asked.items()
        }
        return answers, sum(map(len, prompts)) - state_length * (len(prompts) - 1), decoded

    def _prompts(self, head: str, head_length: int, asked: dict[str, Question]) -> list[Tokens]:
        jobs = sum(map(questions.job_count, asked.values()))
        if jobs > MAX_JOBS:
            raise invalid(f"the questions expand to {jobs} jobs; the limit is {MAX_JOBS}")
        prompts: list[Tokens] = []
        total = 0
        for question in asked.values():
            for tail in questions.tails(question):
                prompt = tuple(self._engine.tokenize(head + tail))
                if len(prompt) > MAX_PROMPT_TOKENS:
                    raise invalid(f"a prompt takes {len(prompt)} tokens; the limit is {MAX_PROMPT_TOKENS}")
                prompts.append(prompt)
                total += len(prompt)
                # Every prompt holds the head, which lets an oversized request be refused at its first job.
                if total + head_length * (jobs - len(prompts)) > MAX_REQUEST_TOKENS:
                    raise invalid(f"the jobs' prompts together are over the limit of {MAX_REQUEST_TOKENS} tokens")
        return prompts

    def _run(self, prompts: list[Tokens], state_length: int, shared: int) -> list[float]:
        memory, prefix = self._memory, prompts[0][:shared]
        if not memory.can_cut:  # the places to return to must be saved on the way
            for length in (state_length, shared):
                memory.seek(prefix[:length])
                memory.remember()
        jobs = [prompt[shared:] for prompt in prompts]
        together = self._batched and len(jobs) > 1 and max(map(len, jobs)) <= BATCH
        leads = self._in_batches(prefix, jobs) if together else self._one_by_one(prefix, prompts)
        yes = list(map(_sigmoid, leads))
        memory.seek(prefix[:state_length])
        memory.remember()
        return yes

    def _in_batches(self, prefix: Tokens, jobs: list[Tokens]) -> list[float]:
        self._memory.seek(prefix)
        self._memory.decoded += sum(map(len, jobs))
        return [lead for batch in _batches(jobs) for lead in self._engine.yes_leads(batch, len(prefix))]

    def _one_by_one(self, prefix: Tokens, prompts: list[Tokens]) -> list[float]:
        """Each job is rolled back before the next."""
        memory = self._memory
        held, leads = memory.recall(prefix), []
        for prompt in prompts:
            memory.extend(prompt[held:])  # the first job shares the prefix's batch, as small batches are slow
            leads.append(self._engine.yes_lead())
            memory.seek(prefix)
            held = len(prefix)
        return leads
