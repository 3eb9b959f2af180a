"""The comparisons of the chat and embeddings checks reject what they should, and name the fault."""

import io
import tarfile

import numpy as np
import pytest

from pinproof.builds.upstream import unpack
from pinproof.checks.chat.answers import Answer, assert_adds_up, read_stream
from pinproof.checks.chat.templates import ours
from pinproof.errors import CannotVerify, Violation
from pinproof.models.reference import Reference
from pinproof.oracles.turns import Call, Turn, assert_same_turn
from pinproof.oracles.vectors import assert_same_vector
from pinproof.system.cache import sha256_of


def turn(content="Noon", thought="Check.", name="f", **arguments):
    return Turn(content, thought, (Call(name, {"code": " x", "n": 1} | arguments),))


@pytest.mark.parametrize(
    ("got", "fault"),
    [
        (turn("Check. Noon", ""), "the thought is in the content"),
        (turn(thought=""), "the thought is lost"),
        (turn("", "Check. Noon"), "the content is in the thought"),
        (turn("Noon!"), "the content is changed"),
        (Turn("Noon", "Check."), "a call is lost"),
        (turn(name="g"), "a call names another tool"),
        (turn(code="x"), "an argument's white space is changed"),
        (turn(n=True), "an argument's type is changed"),
        (turn(n=2), "an argument's value is changed"),
        (turn(more=1), "an argument is made up"),
        (Turn("Noon", "Check.", (Call.parsed("f", '{"code'),)), "the arguments are not a JSON object"),
    ],
)
def test_first_line_names_the_fault(got, fault):
    with pytest.raises(AssertionError, match=f"^{fault}\n"):
        assert_same_turn(got, turn())


def test_space_around_text_and_the_spelling_of_a_number_are_no_fault():
    assert_same_turn(turn("\nNoon", "Check.\n", n=1.0), turn())


def test_stream_is_added_up_and_compared_exactly():
    calls = [{"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"n"'}}]
    deltas = [{"content": "No"}, {"content": "on", "tool_calls": calls}]
    deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]})
    streamed = read_stream([{"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas])

    assert_adds_up(streamed, plain=Answer(Turn("Noon", "", (Call("f", {"n": 1}),)), "stop"))
    with pytest.raises(Violation, match="differ in content"):
        assert_adds_up(streamed, plain=Answer(Turn("Noon\n", "", (Call("f", {"n": 1}),)), "stop"))


@pytest.mark.parametrize("vector", [[1, 0.1], [1, float("nan")], [1], [1, None], "AACAPw==", [0, 0]])
def test_wrong_vector_is_rejected(vector):
    with pytest.raises(Violation):
        assert_same_vector(vector, reference=np.array([1.0, 0]), what="it")


def test_parrot_writes_its_dictation_in_numpy_too():
    """So a reply that differs is the engine's doing."""
    template, text = ours("json-calls"), '<tool_call>{"é": [1]}'
    parrot, wanted = template.parrot, template.parrot.tokens(text)
    cues, _, padding = parrot.dictation([text], followed_by=3).rpartition(";")
    first_cue = 259 + len(parrot.tags)
    prompt = [*b"Hi", *(first_cue + int(cue[1:], 16) for cue in cues.split(";")), *padding.encode(), *b"end"]

    assert Reference(template.model.path).predict(prompt, len(wanted) + 1).tokens == [*wanted, 258]


def test_only_templates_and_vocabularies_are_unpacked_and_only_at_the_checksum(tmp_path):
    archive, folder = tmp_path / "source.tar.gz", tmp_path / "out"
    folder.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("templates/a.jinja", "templates/../../b.jinja", "ggml-vocab-c.gguf", "README.md"):
            tar.addfile(tarfile.TarInfo(f"top/vendor/llama.cpp/models/{name}"), io.BytesIO())

    with pytest.raises(CannotVerify, match="is pinned"):
        unpack(archive, folder, "0" * 64)
    unpack(archive, folder, sha256_of(archive))

    assert sorted(path.name for path in folder.iterdir()) == ["a.jinja", "ggml-vocab-c.gguf"]
