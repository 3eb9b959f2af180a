"""Unicode text under each pre-tokenizer and kind of vocabulary."""

import random

from pinproof.checks.generated.ledger import Ledger, breach
from pinproof.checks.generated.stage import started
from pinproof.models.probes.vocabularies import CHARACTERS, Vocabulary, vocabulary_of, vocabulary_probe
from pinproof.oracles.cases import SAME_ANSWER
from pinproof.oracles.dialect import shared_length
from pinproof.oracles.splitting import reference_tokens
from pinproof.servers.targets.engine import Engine

KINDS = ("llama", "t5", "bert", "rwkv", "plamo2", "plamo3", "gemma4")
# One name for each set of patterns in upstream's llama-vocab.cpp.
PRE_TOKENIZERS = """
    default gpt-2 llama3 qwen2 qwen35 gpt-4o tekken tekken-num3 deepseek-llm deepseek-coder deepseek-v3 falcon
    starcoder glm4 dbrx bloom viking chameleon kimi-k2 bailingmoe seed-coder grok-2 afmoe exaone-moe superbpe youtu
    jais-2 tiny_aya minicpm5 sarvam-moe granite-embed-multi-97m flint spark2_5 ufakzeka laguna k2-horizon mmbert
    soprano zonos3
""".split()  # noqa: SIM905
_LOSSY = ("bert", "t5", "mmbert", "soprano", "zonos3", "sarvam-moe")  # they normalise, or lack bytes
_TEXTS, _RUNS = 4, 110
_HABITS = ("'s", "'ll", "'T", "\r\n", "\n\n", "    ", "0707070")


def texts(draw: random.Random) -> list[str]:
    """Short runs of one class of character each, since patterns decide where classes meet."""
    classes = [*CHARACTERS.values(), CHARACTERS["lower"], CHARACTERS["symbols"], _HABITS]

    def run() -> str:
        return "".join(draw.choices(draw.choice(classes), k=draw.choice((1, 1, 2, 3))))

    return ["a " + "".join(run() for _ in range(_RUNS)) + " a" for _ in range(_TEXTS)]


def _spelt(words: Vocabulary, tokens: list[int]) -> str:
    """With a bar between tokens."""
    return "¦".join(words.spelling(token) for token in tokens)


def tokenize_all(engine: Engine, name: str, samples: list[str], ledger: Ledger) -> None:
    kind = name if name in KINDS else "gpt2"
    flags = ("--no-warmup", *(() if name in KINDS else ("--override-kv", f"tokenizer.ggml.pre=str:{name}")))
    words, endpoint = (
        vocabulary_of(kind),
        started(engine, vocabulary_probe(kind), context=256, flags=flags, private=True).endpoint,
    )
    for index, text in enumerate(samples):
        if endpoint.spoiled:
            return
        with ledger.case(f"text {index}", f"a text of {len(text)} characters under {name}", about=name) as case:
            tokens = list(endpoint.post("/tokenize", {"content": text, "parse_special": False})["tokens"])
            case.text = _spelt(words, tokens)
            if (wanted := reference_tokens(name, words.tokens, words.merges, text)) and tokens != wanted:
                at = shared_length(case.text, right := _spelt(words, wanted))
                got, right = (each[max(at - 12, 0) : at + 12] for each in (case.text, right))
                breach(case, SAME_ANSWER, "tokens", f"it splits {got!r}, and `tokenizers` {right!r}")
            back = endpoint.post("/detokenize", {"tokens": tokens})["content"]
            if back != text if name not in _LOSSY else back.strip()[:1] + back[-1:] != "aa":
                at = max(shared_length(back, text) - 6, 0)
                breach(case, SAME_ANSWER, "round-trip", f"{text[at : at + 16]!r} comes back as {back[at : at + 16]!r}")
