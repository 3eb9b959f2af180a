"""Writes a probe network as a GGUF."""

from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np

from pinproof.models import vocabulary
from pinproof.models.probes.quantize import encode
from pinproof.models.probes.weights import FEED_FORWARD, RMS_EPSILON, Network

# For builds that serve /v1/systemone: the jev prompt, read at the same two labels.
_DECISION_TEMPLATE = "<s><evidence>\n{{ state }}\n</evidence>\n\nQuestion: {{ instructions }}\nAnswer:"
DECISION_TYPE = "h2o-lightning"
# The route is older than this type. A build from between the two says so, and exits.
UNKNOWN_DECISION_TYPE = f"unsupported decision model type: {DECISION_TYPE}"


def write_gguf(
    path: Path, network: Network, precision: str = "f32", decision: bool = False, extra: Sequence[str] = ()
) -> None:
    """`extra` are texts for the last, unused tokens of the vocabulary."""
    writer = gguf.GGUFWriter(path, network.architecture)
    writer.add_name(path.stem)
    metadata = {
        "context_length": 131072,
        "embedding_length": network.width,
        "block_count": network.layers,
        "feed_forward_length": FEED_FORWARD,
        "attention.head_count": network.heads,
        "attention.head_count_kv": 1,
        "attention.key_length": network.head_size,
        "attention.value_length": network.head_size,
        "attention.layer_norm_rms_epsilon": RMS_EPSILON,
        "rope.dimension_count": network.head_size,
        "rope.freq_base": network.rope_base,
        **network.metadata,
        **({"decision.type": DECISION_TYPE, "decision.labels": list("1023456789")} if decision else {}),
    }
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"{network.architecture}.{key}", value, kind)
    if decision:
        writer.add_string("tokenizer.chat_template.systemone", _DECISION_TEMPLATE)
    _add_vocabulary(writer, [*vocabulary.PIECES[: vocabulary.SIZE - len(extra)], *map(str.encode, extra)])
    for name, values in network.tensors.items():
        stored, stored_type = encode(name, values, precision)
        writer.add_tensor(name, stored, raw_dtype=stored_type)
    finish(writer)


def write_adapter(path: Path, width: int = 256, rank: int = 32) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
    random = np.random.RandomState(7)
    for half, shape in (("a", (rank, width)), ("b", (width, rank))):
        values = random.standard_normal(shape) / 5
        writer.add_tensor(f"blk.1.attn_output.weight.lora_{half}", values.astype(np.float32))
    finish(writer)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, pieces: list[bytes]) -> None:
    letters = gguf.vocab.bytes_to_unicode()

    def spell(piece: bytes) -> str:
        return "".join(letters[byte] for byte in piece)

    kinds = [gguf.TokenType.NORMAL] * vocabulary.SIZE
    for text in vocabulary.CONTROL_TOKENS:
        kinds[vocabulary.token_id(text)] = gguf.TokenType.CONTROL
    for text in vocabulary.MARKERS:
        kinds[vocabulary.token_id(text)] = gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list([spell(piece) for piece in pieces])
    writer.add_token_types(kinds)
    writer.add_token_merges([f"{spell(left.encode())} {spell(right.encode())}" for left, right in vocabulary.MERGES])
    writer.add_bos_token_id(vocabulary.BOS)
    writer.add_eos_token_id(vocabulary.EOS)
    writer.add_add_bos_token(True)
