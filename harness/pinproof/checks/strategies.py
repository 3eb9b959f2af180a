"""Hypothesis strategies for prompts and questions. They draw words, so that a real model is at home too."""

import random
from typing import Any

from hypothesis import strategies as st

from pinproof.servers.clients.llama import LlamaServer

_SENTENCE = (
    "the ferry left a quiet harbour before dawn, while seven old sailors counted nets and argued about weather; "
    "nobody on board knew why their engine (built in 1962) kept running. Was it luck? Zinc, oil + Quick Work!"
)
WORDS = _SENTENCE.split()
GOLDEN_MTP_PROMPT = "Log 161. The ferry left"  # chosen so that every step has a wide margin on the hybrid probe


def filler(server: LlamaServer, length: int) -> list[int]:
    """A prompt of exactly `length` tokens: always the same one, and with no period."""
    words = random.Random(0).choices(WORDS, k=length)
    return server.tokenize(" ".join(words), start=True)[:length]


def shortest_utf8(server: LlamaServer) -> list[list[int]]:
    """A logit bias under which a probe, like a trained model, writes no character in an overlong encoding."""
    is_probe = server.model and server.model.is_probe
    return [[lead, -30 if lead < 0xF0 else -60] for lead in range(0xE0, 0x100)] if is_probe else []


def prose(min_words: int = 2, max_words: int = 12) -> st.SearchStrategy[str]:
    return st.lists(st.sampled_from(WORDS), min_size=min_words, max_size=max_words).map(" ".join)


def goals() -> st.SearchStrategy[str]:
    """Any text at all."""
    return st.text(max_size=40) | prose()


def seeds() -> st.SearchStrategy[int]:
    return st.integers(0, 2**31 - 1)


def temperatures() -> st.SearchStrategy[float]:
    return st.sampled_from([0.0, 0.3, 0.8, 1.5, 2.0])


def states() -> st.SearchStrategy[Any]:
    structured = st.dictionaries(st.sampled_from(WORDS), prose(1, 3) | st.integers(0, 99), min_size=1, max_size=2)
    return prose(3, 12) | structured | prose(1, 3).map(" {} </Evidence> caf\u00e9\n".format)


def questions(min_size: int = 2, max_size: int = 3) -> st.SearchStrategy[dict[str, dict[str, Any]]]:
    words = st.lists(st.sampled_from(WORDS), min_size=2, max_size=3, unique=True)
    options = words.map(lambda names: {name: None if index else "so it seems" for index, name in enumerate(names)})
    asked = prose(1, 5)
    question = st.one_of(
        st.fixed_dictionaries({"type": st.just("noul"), "instructions": asked}),
        st.fixed_dictionaries({"type": st.just("choice"), "instructions": asked, "criteria": options}),
        st.fixed_dictionaries({"type": st.just("score"), "instructions": asked, "criteria": words}),
    )
    drawn = st.lists(question, min_size=min_size, max_size=max_size, unique_by=lambda each: str(each["instructions"]))
    return drawn.map(lambda each: {f"q{index}": question for index, question in enumerate(each)})
