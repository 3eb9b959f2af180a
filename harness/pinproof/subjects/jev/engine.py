"""One libllama context. Sequence 0 holds the state, and the others one batch of jobs."""

import importlib
import itertools
import os
from collections.abc import Sequence
from typing import Any

from ..serving import EngineError
from .watchdog import Watchdog

MAX_PROMPT_TOKENS = 8192
BATCH, JOBS_IN_A_BATCH = 512, 16


class Engine:
    def __init__(self, model_path: str, threads: int, gpu_layers: int, backends: str, patience: float = 900) -> None:
        self.watchdog = Watchdog(patience)
        binding = importlib.import_module("_pinproof_jev")
        self._ffi, self._lib = ffi, lib = binding.ffi, binding.lib
        lib.silence_debug_log()
        if not lib.ggml_backend_dev_count():  # a build whose backends are plug-ins
            lib.ggml_backend_load_all_from_path(os.fsencode(backends))
        lib.llama_backend_init()
        model_options = lib.llama_model_default_params()
        model_options.n_gpu_layers = gpu_layers
        model = lib.llama_model_load_from_file(os.fsencode(model_path), model_options)
        if not model:
            raise EngineError(f"libllama cannot load {model_path}")
        options = lib.llama_context_default_params()
        options.n_ctx, options.n_batch, options.n_ubatch = MAX_PROMPT_TOKENS, BATCH, BATCH
        options.n_threads = options.n_threads_batch = threads
        options.swa_full = True  # otherwise a rollback succeeds although the window has lost part of the prefix
        self._model, self._options = model, options
        self._create_context()
        self._vocabulary = lib.llama_model_get_vocab(model)
        bos = lib.llama_vocab_bos(self._vocabulary)
        self.bos_text: str = ffi.string(lib.llama_vocab_get_text(self._vocabulary, bos)).decode() if bos >= 0 else ""
        self._no, self._yes = self._label("0"), self._label("1")

    def _create_context(self) -> None:
        self._context = self._lib.llama_init_from_model(self._model, self._options)
        if not self._context:
            raise EngineError("libllama cannot create a context")
        self._memory = self._lib.llama_get_memory(self._context)

    def make_room_for_jobs(self) -> None:
        """Starts again with an empty context, in which a batch of jobs fits beside the longest prompt."""
        self._lib.llama_free(self._context)
        self._options.n_ctx += BATCH
        self._lib.share_one_cache(self._ffi.addressof(self._options), 1 + JOBS_IN_A_BATCH)
        self._create_context()

    def _label(self, text: str) -> int:
        tokens = self.tokenize(text)
        if len(tokens) != 1:
            raise EngineError(f"{text!r} is not a single token in this model's vocabulary: it takes {len(tokens)}")
        return tokens[0]

    def tokenize(self, text: str) -> list[int]:
        data = text.encode()
        room = 2 * len(data) + 8
        tokens = self._ffi.new("int32_t[]", room)
        count = self._lib.llama_tokenize(self._vocabulary, data, len(data), tokens, room, False, True)
        if count < 0:
            raise EngineError("libllama cannot tokenize the prompt")
        return list(self._ffi.unpack(tokens, count))

    def decode(self, tokens: Sequence[int], position: int) -> None:
        for start in range(0, len(tokens), BATCH):
            chunk = list(tokens[start : start + BATCH])
            if status := self._lib.decode_tokens(self._context, chunk, len(chunk), position + start):
                raise EngineError(f"llama_decode failed with status {status}")
            self.watchdog.progress()

    def yes_leads(self, jobs: Sequence[Sequence[int]], position: int) -> list[float]:
        """Of each job, as a sequence of its own after sequence 0, which is `position` long and stays as it is."""
        lengths, sequences = list(map(len, jobs)), range(1, len(jobs) + 1)
        for sequence in sequences:
            self._lib.llama_memory_seq_cp(self._memory, 0, sequence, -1, -1)
        tokens = [token for job in jobs for token in job]
        if status := self._lib.decode_jobs(self._context, tokens, lengths, len(jobs), position):
            raise EngineError(f"llama_decode failed with status {status}")
        leads = [self.yes_lead(end - 1) for end in itertools.accumulate(lengths)]
        self.watchdog.progress()
        if not all(self._lib.llama_memory_seq_rm(self._memory, sequence, -1, -1) for sequence in sequences):
            raise EngineError("libllama cannot drop a job's sequence")
        return leads

    def yes_lead(self, index: int = -1) -> float:
        """logit("1") - logit("0") at that token of the last batch."""
        logits = self._lib.llama_get_logits_ith(self._context, index)
        if not logits:
            raise EngineError("libllama returned no logits")
        return float(logits[self._yes] - logits[self._no])

    def cut(self, length: int) -> bool:
        """Drop positions from `length` on. A recurrent model refuses, and keeps its state."""
        return bool(self._lib.llama_memory_seq_rm(self._memory, 0, length, -1))

    def clear(self, wipe: bool = False) -> None:
        self._lib.llama_memory_clear(self._memory, wipe)

    def save(self, most_bytes: int) -> Any:
        size = self._lib.llama_state_seq_get_size(self._context, 0)
        if not 0 < size <= most_bytes:
            return None
        state = self._ffi.new("uint8_t[]", size)
        return state if self._lib.llama_state_seq_get_data(self._context, state, size, 0) == size else None

    def restore(self, state: Any) -> bool:
        return bool(self._lib.llama_state_seq_set_data(self._context, state, len(state), 0))
