"""What a check is written with. docs/writing-checks.md has the fixtures."""

from pinproof.checks.assertions import (
    assert_drafts_went_both_ways,
    assert_noise_is_explained,
    assert_refused,
    assert_reused,
    assert_same_answers,
    assert_same_prediction,
    assert_status,
    engaged,
    expect,
    or_400,
    unless_refused,
)
from pinproof.checks.golden import steps_of
from pinproof.checks.search import ServerMachine, given, run_machine, search_grammar
from pinproof.checks.strategies import goals, prose, questions, seeds, states, temperatures
from pinproof.errors import Crashed, Hung, Inconclusive, Refused, Unsupported, Violation
from pinproof.models.vocabulary import want
from pinproof.oracles.gbnf.analysis import parse_grammar
from pinproof.oracles.gbnf.recognise import assert_in_grammar
from pinproof.oracles.instructions import assert_device_error, assert_valid_instruction
from pinproof.servers.clients.ik import IkDriver
from pinproof.servers.clients.llama import Completion, LlamaServer
from pinproof.servers.clients.systemone import Judgement, SystemOne
from pinproof.servers.clients.trial import as_control
from pinproof.servers.targets.engine import Engine
from pinproof.servers.targets.llmos import Pcb

__all__ = [
    "Completion",
    "Crashed",
    "Engine",
    "Hung",
    "IkDriver",
    "Inconclusive",
    "Judgement",
    "LlamaServer",
    "Pcb",
    "Refused",
    "ServerMachine",
    "SystemOne",
    "Unsupported",
    "Violation",
    "as_control",
    "assert_device_error",
    "assert_drafts_went_both_ways",
    "assert_in_grammar",
    "assert_noise_is_explained",
    "assert_refused",
    "assert_reused",
    "assert_same_answers",
    "assert_same_prediction",
    "assert_status",
    "assert_valid_instruction",
    "engaged",
    "expect",
    "given",
    "goals",
    "or_400",
    "parse_grammar",
    "prose",
    "questions",
    "run_machine",
    "search_grammar",
    "seeds",
    "states",
    "steps_of",
    "temperatures",
    "unless_refused",
    "want",
]
