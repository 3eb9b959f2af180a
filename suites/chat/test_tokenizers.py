"""Text becomes the tokens that the model was trained on, and comes back from them."""

import pytest
from hypothesis import strategies as st

from pinproof.checks import Crashed, Unsupported, expect, given
from pinproof.checks.probes import tokenizer_probe, upstream_file
from pinproof.checks.replies import reading
from pinproof.errors import Kind

QUICK = ["llama-spm", "bert-bge", "gpt-2", "gemma-4"]
OTHERS = "command-r deepseek-coder deepseek-llm falcon llama-bpe mpt phi-3 qwen2 qwen35 refact starcoder"
BETWEEN = "\n__ggml_vocab_test__\n"
PIECES = ["tide", " ", "  ", "\n", "\n\n", "\t", "\r\n", "12345", "'s", "é", "潮汐", "🌊", "ไทย", "...", "_", "\\"]


def tokenize(server, text):
    reply = server.endpoint.post("/tokenize", {"content": text, "parse_special": False})
    with reading(reply):
        return list(reply["tokens"])


def there_and_back(server, text):
    reply = server.endpoint.post("/detokenize", {"tokens": tokenize(server, text)})
    with reading(reply):
        return reply["content"].removeprefix(" ")  # SentencePiece adds one


@pytest.mark.needs("probe", "launch")
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.thorough) for name in OTHERS.split())])
def test_upstream_vocabulary(engine, name):
    """llama.cpp's own test strings get the token ids that the model's original tokenizer gives them."""
    model = tokenizer_probe(upstream_file(f"ggml-vocab-{name}.gguf"))
    texts, ids = (upstream_file(f"ggml-vocab-{name}.gguf.{end}").read_bytes().decode() for end in ("inp", "out"))
    cases = list(zip(texts.removesuffix(BETWEEN).split(BETWEEN), ids.splitlines(), strict=True))
    try:
        server = engine.server(model, context=256, flags=("--no-warmup",), private=True)
    except Crashed as crashed:
        if crashed.failure.kind is Kind.REFUSED and "unknown" in str(crashed):
            raise Unsupported(f"this build does not know the {name} tokenizer") from None
        raise

    wrong = [text for text, line in cases if tokenize(server, text) != list(map(int, line.split()))]

    expect(
        not wrong,
        f"{len(wrong)} of {len(cases)} strings get other ids, first {''.join(wrong[:1])!r:.80}",
        "other-tokens",
        len(wrong),
        "strings",
    )


@given(12, pieces=st.lists(st.sampled_from(PIECES), min_size=1, max_size=12))
def test_text_comes_back_from_its_tokens(server, pieces):
    """Text comes back unchanged when the model's vocabulary tokenizes and then detokenizes it."""
    plain = there_and_back(server, "High Tide")
    assert plain, "plain text comes back empty"
    if plain != "High Tide":
        raise Unsupported(f"the vocabulary does not keep even plain text: {plain!r}")
    text = f"a{''.join(pieces)}z"

    assert (back := there_and_back(server, text)) == text, f"{text!r} comes back as {back!r}"
