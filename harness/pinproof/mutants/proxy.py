"""Faults in the jev proxy."""

from functools import partial

from pinproof.servers.faults.mutant import Edit, edited

JUDGE, MEMORY, ENGINE, QUESTIONS = (f"jev/{name}.py" for name in ("judge", "memory", "engine", "questions"))
_MOVED = "nats apart|has drifted"
# As in the original proxy, the engine takes positions from what it holds, so that a failed rollback is silent.
_AUTOMATIC_POSITIONS = (
    Edit(
        ENGINE,
        "        for start in range(",
        "        position, self._held = self._held, self._held + len(tokens)\n        for start in range(",
    ),
    Edit(
        ENGINE, "        self._lib.llama_memory_clear(", "        self._held = 0\n        self._lib.llama_memory_clear("
    ),
    Edit(ENGINE, "class Engine:\n", "class Engine:\n    _held = 0\n"),
    Edit(MEMORY, "self._engine.save(self._budget)", "None"),
)
_BOTH_MODES = {"rollback_and_*": _MOVED}
_CUT = "return bool(self._lib.llama_memory_seq_rm(self._memory, 0, length, -1))"


def _cutting_at(position: str) -> Edit:
    cut = f"self._lib.llama_memory_seq_rm(self._memory, 0, {position}, -1)"
    return Edit(ENGINE, _CUT, f"self._held = min({position}, self._held) if {cut} else self._held\n        return True")


_proxy = partial(edited, "jev")
MUTANTS = [
    _proxy(
        "proxy-skips-the-rollback",
        "rollback",
        {f"{check}*[*-hybrid]": _MOVED for check in ("question_is_the_same", "order_of", "golden")} | _BOTH_MODES,
        Edit(JUDGE, "            memory.seek(prefix)\n", ""),
    ),
    _proxy(
        "proxy-lets-a-job-see-its-neighbour",
        "rollback",
        {f"{check}*": _MOVED for check in ("question_is_the_same", "order_of", "answers_are_the_ref", "golden")},
        Edit(JUDGE, "yes_leads(batch, ", "yes_leads([batch[0], *(batch[0][-9:] + job for job in batch[1:])], "),
        Edit(JUDGE, "+ len(job) > BATCH", "+ len(job) + 9 * len(batch) > BATCH"),
    ),
    _proxy(
        "proxy-rolls-back-one-short",
        "rollback",
        _BOTH_MODES,
        *_AUTOMATIC_POSITIONS,
        _cutting_at("length + 1"),
    ),
    _proxy(
        "proxy-rolls-back-one-too-far",
        "rollback",
        _BOTH_MODES,
        *_AUTOMATIC_POSITIONS,
        _cutting_at("max(length - 1, 0)"),
    ),
    _proxy(
        "proxy-ignores-the-rollback-result",
        "rollback",
        {"question_is_the_same*[*-hybrid]": _MOVED, "order_of*[*-hybrid]": _MOVED},
        *_AUTOMATIC_POSITIONS,
        _cutting_at("length"),
    ),
    _proxy(
        "proxy-restores-the-wrong-snapshot",
        "rollback",
        {"other_requests_change_nothing": _MOVED},
        Edit(
            MEMORY,
            "self._snapshots[saved])",
            "[v for k, v in self._snapshots.items() if len(k) == len(saved)][-2:][0])",
        ),
    ),
    _proxy(
        "proxy-has-no-lock",
        "rollback",
        {"concurrent_requests*": f"{_MOVED}|crashed|HTTP 500"},
        Edit(JUDGE, "with self._lock, ", "with "),
    ),
    _proxy(
        "proxy-counts-the-decoded-prefix",
        "rollback",
        {"usage_is_exact": "usage.input_tokens is", "usage_adds_up": "usage"},
        Edit(JUDGE, "- state_length * (len(prompts) - 1)", "- shared * (len(prompts) - 1)"),
    ),
    _proxy(
        "proxy-decodes-the-state-for-each-job",
        "rollback",
        {"state_is_decoded_once": "it decoded"},
        Edit(
            JUDGE, "            memory.seek(prefix)\n", "            memory.reset()\n            memory.seek(prefix)\n"
        ),
        Edit(JUDGE, "batched and self._memory.can_cut", "False"),
    ),
    _proxy(
        "proxy-swaps-yes-and-no",
        "rollback",
        {"answers_are_the_reference": _MOVED},
        Edit(ENGINE, "self._no, self._yes =", "self._yes, self._no ="),
    ),
    _proxy(
        "proxy-turns-nan-into-a-half",
        "fail_closed",
        {"proxy_refuses_to_answer_from_nan_logits": "got an answer"},
        Edit(JUDGE, 'raise EngineError("the model\'s logits are not finite, so there is no answer")', "lead = 0.0"),
    ),
    _proxy(
        "proxy-cuts-a-long-state",
        "fail_closed",
        {"proxy_refuses_a_prompt_over_its_context": "got an answer"},
        Edit(QUESTIONS, "{body}", "{body[:500]}"),
    ),
]
