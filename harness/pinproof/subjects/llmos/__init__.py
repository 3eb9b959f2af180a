"""The LLMOS client: a language model as a CPU, one instruction a step."""

from .cpu import DEFAULT_GRAMMAR_PATH, LlamaCppCPU
from .isa import Instruction, Op

__all__ = ["DEFAULT_GRAMMAR_PATH", "Instruction", "LlamaCppCPU", "Op"]
