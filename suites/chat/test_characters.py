"""A prompt or a reply that ends inside a character is served."""

import pytest

from pinproof.checks.chat import Chat, ours

pytestmark = pytest.mark.needs("probe", "launch")


def test_prompt_that_ends_inside_a_character(engine):
    """The model can write the last byte of a character that the prompt began."""
    server, last_byte = engine.server("attention"), {"logit_bias": [[172, 1000]], "n_probs": 0}
    assert server.complete([72, 105, 226, 130, 172], 1).text, "the whole character gets no answer"

    reply = server.complete([72, 105, 226, 130], 1, **last_byte)

    assert reply.tokens == [172], f"the model wrote {reply.tokens}"


@pytest.mark.parametrize(
    ("text", "limit"),
    [("Pay € 5".encode(), 6), (b"Pay \xe2\x82", 20), (b"Pay \xac 5", 20)],
    ids=["limit", "end", "stray"],
)
def test_reply_with_a_broken_character(engine, text, limit):
    """A reply keeps its text even if its last character is cut by the token limit or left broken by the model."""
    chat = Chat(engine, ours("json-calls"))
    assert (whole := chat.ask(chat.wanting("Pay € 5")).turn.content) == "Pay € 5", f"the whole text is {whole!r}"
    body = chat.wanting(text, max_tokens=limit)

    answer = chat.ask(body)

    assert answer.turn.content.startswith("Pay"), f"the text before the character is lost: {answer.turn.content!r}"
    assert (streamed := chat.stream(body).turn.content).startswith("Pay"), f"the stream loses the text: {streamed!r}"
