"""What a check raises becomes a kind, a code and a size."""

import runpy
from pathlib import Path

import pytest

from pinproof.checks import as_control
from pinproof.errors import CONTROL_FAILED, Failure, Kind, Refused
from pinproof.oracles.distances import step_gap
from pinproof.plugin.outcome import ending_of
from pinproof.servers.runtime.instance import StartFailed


def failure_of(source):
    path = Path(f"check_{len(list(Path().iterdir()))}.py")
    path.write_text(f"import pytest\nfrom pinproof.checks import Violation\nx = [1]\n{source}\n")
    with pytest.raises(BaseException) as raised:
        runpy.run_path(str(path))
    return ending_of(raised.value.with_traceback(raised.tb.tb_next)).failure


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("assert len(x) == 2, 'llama crashed with exit code 139'", "assert len(x) == 2"),
        ("assert len(\n    x,\n) == 2, (\n    f'{x} is short'\n)", "assert len(x) == 2"),
        ("if x:\n    pytest.fail('it gave no answer')", "if x"),
        ("if x != 3:\n    raise Violation('9 nats apart')", "if x != 3"),
        ("def helper():\n    raise AssertionError('no')\nhelper()", "in helper in helper()"),
        ("def same(a, b):\n    assert a == b\nsame(1, 1)\nsame(x, 2)", "assert a == b in same(x, 2)"),
        ("def t():\n    assert x\n    x.pop()\n    assert x\nt()", "assert x #2 in t()"),
        ("import numpy\nnumpy.testing.assert_allclose(x, 2)", "numpy.testing.assert_allclose(x, 2)"),
    ],
)
def test_plain_failure_is_wrong_and_its_source_is_its_code(source, code):
    assert failure_of(source) == Failure(Kind.WRONG, code)


def test_refusal_is_told_by_its_status_and_the_servers_words_without_the_example():
    def code(status, said):
        return Refused("x", status, {"error": {"message": said}}).failure.code

    assert code(500, "Failed to parse input at pos 3: {a") == code(500, "Failed to parse input at pos 71: b")
    assert len({code(500, "bad grammar"), code(400, "bad grammar"), code(400, "bad template")}) == 3


@pytest.mark.parametrize(
    ("log", "exit_code", "failure"),
    [
        ("loading", None, Failure(Kind.HANG, "never-ready")),
        ("error loading model: no tensor x", 1, Failure(Kind.REFUSED, "does-not-start: no tensor x")),
        ("a.cpp:7: GGML_ASSERT(n > 0) failed\n", 134, Failure(Kind.CRASH, "exit-134: GGML_ASSERT(n > N) failed")),
        ("CUDA error: out of memory", 1, Failure(Kind.CRASH, "exit-1: CUDA error")),
    ],
)
def test_server_that_does_not_start(log, exit_code, failure):
    assert StartFailed("x", log, exit_code).as_crash().failure == failure


def test_failed_control_has_a_code_of_its_own():
    with pytest.raises(AssertionError) as raised, as_control():
        raise Refused("HTTP 500", 500, "")

    assert ending_of(raised.value).failure == Failure(Kind.REFUSED, CONTROL_FAILED)


@pytest.mark.parametrize(
    ("actual", "gap"),
    [
        ({1: -1.5, 2: -2}, 0.5),
        ({2: -2, 3: -6}, 5),
        ({2: -2, 3: -0.5}, 1),
        ({}, float("inf")),
        ({1: float("nan")}, float("inf")),
    ],
)
def test_token_that_is_not_listed_is_at_most_as_likely_as_the_last(actual, gap):
    assert step_gap(actual, {1: -1, 2: -2}) == gap
