"""A twin of a header with Qwen3-235B's shape: its size, and the time and memory that the five promises take on it."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from gguf import GGMLQuantizationType as Type
from verdict_time import PROMISES

from pinproof.builds.upstream import upstream_file
from pinproof.models.header import Header, Tensor, Value, read_file

LAYERS, WIDTH, HEADS, KV_HEADS, HEAD, EXPERTS, EXPERT_WIDTH = 94, 4096, 64, 4, 128, 128, 1536
SETTINGS = {
    "block_count": LAYERS,
    "context_length": 40960,
    "embedding_length": WIDTH,
    "feed_forward_length": 12288,
    "attention.head_count": HEADS,
    "attention.head_count_kv": KV_HEADS,
    "attention.key_length": HEAD,
    "attention.value_length": HEAD,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": 1e6,
    "expert_count": EXPERTS,
    "expert_used_count": 8,
    "expert_feed_forward_length": EXPERT_WIDTH,
}


def layer(index):
    """With the types of Q4_K_M, which gives more bits to the first and last layers and to every third."""
    finer = (
        Type.Q6_K if index < LAYERS // 8 or index >= 7 * LAYERS // 8 or (index - LAYERS // 8) % 3 == 2 else Type.Q4_K
    )
    tensors = {
        "attn_norm": [(WIDTH,)],
        "attn_q": [(WIDTH, HEADS * HEAD), Type.Q4_K],
        "attn_q_norm": [(HEAD,)],
        "attn_k": [(WIDTH, KV_HEADS * HEAD), Type.Q4_K],
        "attn_k_norm": [(HEAD,)],
        "attn_v": [(WIDTH, KV_HEADS * HEAD), finer],
        "attn_output": [(HEADS * HEAD, WIDTH), Type.Q4_K],
        "ffn_norm": [(WIDTH,)],
        "ffn_gate_inp": [(WIDTH, EXPERTS)],
        "ffn_gate_exps": [(WIDTH, EXPERT_WIDTH, EXPERTS), Type.Q4_K],
        "ffn_up_exps": [(WIDTH, EXPERT_WIDTH, EXPERTS), Type.Q4_K],
        "ffn_down_exps": [(EXPERT_WIDTH, WIDTH, EXPERTS), finer],
    }
    return [Tensor(f"blk.{index}.{role}.weight", *rest) for role, rest in tensors.items()]


def qwen3_235b():
    vocabulary = read_file(upstream_file("ggml-vocab-qwen2.gguf"))
    plain = {"general.architecture": "qwen3moe", "general.file_type": 15}
    plain |= {f"qwen3moe.{key}": value for key, value in SETTINGS.items()}
    values = {key: Value.of(value) for key, value in plain.items()}
    values |= {key: value for key, value in vocabulary.values.items() if key.startswith("tokenizer.")}
    words = (WIDTH, len(vocabulary.get("tokenizer.ggml.tokens")))
    ends = [Tensor("token_embd.weight", words, Type.Q4_K), Tensor("output.weight", words, Type.Q6_K)]
    layers = [tensor for index in range(LAYERS) for tensor in layer(index)]
    return Header(values, [*ends, Tensor("output_norm.weight", (WIDTH,)), *layers])


def timed(folder, *arguments):
    """Prints the wall and CPU time of a pinproof command, and the peak PSS of all its processes together."""
    began, spent, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    run = psutil.Popen([sys.executable, "-m", "pinproof", *arguments], cwd=folder)
    while run.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in (run, *run.children(recursive=True))))
        time.sleep(1)
    wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - spent
    print(f"{arguments[0]}: exit {run.returncode}, {wall:.0f} s, {cpu:.0f} s of CPU, {peak / 1e6:.0f} MB", flush=True)


def main(*options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Qwen3-235B.gguf").write_bytes(qwen3_235b().encoded())
        timed(folder, "model", "twin:Qwen3-235B.gguf")
        print(f"the twin has {Path(folder, 'twin-Qwen3-235B.gguf').stat().st_size / 1e6:.0f} MB", flush=True)
        model = ["--model=twin:Qwen3-235B.gguf", "--models=own"]
        timed(folder, "check", "--llama=9222", "--runtime=process", PROMISES, *model, *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
