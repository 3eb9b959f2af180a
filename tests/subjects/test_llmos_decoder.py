from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinproof.oracles.instructions import instruction_fault
from pinproof.subjects.llmos.isa import Undecodable, decode

YIELD, RETURN = '{"op":"YIELD","args":{}}', '{"op":"RETURN","args":{"result":"</think> {"}}'


@pytest.mark.parametrize(
    "text", [RETURN, f"So {{}} then {RETURN} done", f"<think>{YIELD}</think>{RETURN}", f"{YIELD} no: {RETURN}"]
)
def test_last_instruction_outside_reasoning_is_taken(text):
    assert decode(text).args == {"result": "</think> {"}


@pytest.mark.parametrize("text", ["", f"<think>{YIELD}", f"{YIELD} {RETURN[:-3]}", '{"op":"FLY"}', '{"op":"CALL"}'])
def test_reply_without_a_whole_valid_instruction_is_refused(text):
    with pytest.raises(Undecodable):
        decode(text)


@given(st.lists(st.sampled_from([YIELD, RETURN[:32], '""', "null", "0", "}", "{", '{"op":', "[]", "<think>"])))
def test_whatever_is_decoded_is_valid_by_the_oracle(pieces):
    with suppress(Undecodable):
        instruction = decode("".join(pieces))
        assert instruction_fault({"op": instruction.op.value, "args": instruction.args}) is None
