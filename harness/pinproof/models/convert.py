"""Converts a SmolLM-style checkpoint (Llama layout, one safetensors file) to a GGUF, with no torch."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors

from pinproof.errors import BadInput
from pinproof.models.probes.writer import finish

_SMOLLM_PRE_TOKENIZER = ["Digits", "ByteLevel"]


def convert_llama(
    weights: Path, config: dict[str, Any], tokenizer: dict[str, Any], chat: dict[str, Any], target: Path, precision: str
) -> None:
    steps = [step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    if config.get("model_type") != "llama" or config.get("rope_scaling") or steps != _SMOLLM_PRE_TOKENIZER:
        raise BadInput(
            "this repository has no GGUF, and pinproof converts only SmolLM-style checkpoints; convert it first"
        )
    heads, kv_heads, layers = (config[f"num_{key}"] for key in ("attention_heads", "key_value_heads", "hidden_layers"))
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(target.stem)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{precision.upper()}"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(layers)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config.get("rope_theta", 10000))
    _add_tokenizer(writer, config, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in sorted(safetensors.deserialize(weights.read_bytes()), key=lambda pair: pair[0]):
        values = _as_float32(tensor)
        for projection, count in (("q_proj", heads), ("k_proj", kv_heads)):
            if projection in name:  # llama.cpp rotates adjacent channels; the checkpoint, the two halves
                values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType[precision.upper() if values.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, (".weight",)) or name, gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)


def _as_float32(tensor: dict[str, Any]) -> Any:
    if tensor["dtype"] == "BF16":
        values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        values = np.frombuffer(tensor["data"], {"F16": np.float16, "F32": np.float32}[tensor["dtype"]])
    return values.astype(np.float32).reshape(tensor["shape"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], chat: dict[str, Any]
) -> None:
    added = {entry["id"]: entry for entry in tokenizer["added_tokens"]}
    texts = {index: text for text, index in tokenizer["model"]["vocab"].items()}
    texts |= {index: entry["content"] for index, entry in added.items()}
    ids, kinds = range(config["vocab_size"]), gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(index, f"[PAD{index}]") for index in ids])
    writer.add_token_types([kinds.CONTROL if added.get(index, {}).get("special") else kinds.NORMAL for index in ids])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(bool(chat.get("add_bos_token")))
    if isinstance(chat.get("chat_template"), str):
        writer.add_chat_template(chat["chat_template"])
