"""The generators cover what they promise, the same for one seed."""

import itertools
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pinproof.checks.generated import scenarios
from pinproof.checks.generated.drawing import Deck, all_pairs, seeded
from pinproof.checks.generated.exploring import shrunk
from pinproof.checks.generated.questions import Questioner
from pinproof.checks.generated.stage import unexplored
from pinproof.oracles.surface import surface


def requests_of(drawn):
    return [request for each in drawn.values() for step in each.steps for request in step.requests]


def test_seed_gives_the_same_inputs_in_another_process_and_another_seed_others():
    program = (
        "from pinproof.checks.generated import scenarios, jinja, grammars, tokenizing, conversations, seeded as s\n"
        "print(ascii([scenarios.drawn(0), jinja.programs(0, 0), tokenizing.texts(s(0)),"
        " *(list(make(s(0))) for make in (grammars.grammars, grammars.schemas, conversations.drawn))]))"
    )
    runs = {subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": n}) for n in "12"}

    assert len(runs) == 1 and scenarios.drawn(1) != scenarios.drawn(0)


@pytest.mark.parametrize("seed", range(4))
def test_each_seed_sends_every_value_of_every_field_of_text_and_every_route_that_generates(seed):
    drawn, table = scenarios.drawn(seed), surface()
    sent = {each.word for request in requests_of(drawn) for each in request.fields}
    fields = {name: each for name, each in table.fields.items() if {"completion", "chat", "text"} & set(each.on)}

    assert set(drawn) == set(scenarios.NAMES)
    assert {scenarios.Given(name, value).word for name in fields for _, value in fields[name].values} <= sent
    assert set(table.routes_that_speak("completion", "text", "chat", "responses", "messages", "infill")) <= {
        each.route for each in requests_of(drawn)
    }


def test_rows_cover_every_pair():
    factors = {"a": "xyz", "b": (1, 2, None), "c": (True, False), "d": "pq"}
    rows = all_pairs(factors, seeded(0))

    for one, other in itertools.combinations(factors, 2):
        assert {(row[one], row[other]) for row in rows} == set(itertools.product(factors[one], factors[other]))
    assert len(rows) < 14


def test_deck_deals_each_card_before_it_repeats_one():
    deck = Deck(range(9), seeded(0))

    assert sorted(deck.deal() for _ in range(9)) == list(range(9))


@pytest.mark.parametrize("name", ["attention.plain.2", "hybrid.mtp.1", "hybrid+grid.draft.1"])
def test_shrinking_keeps_only_what_the_fault_needs(name):
    whole = scenarios.drawn(0)[name]
    flag, needed = whole.flags[0], whole.steps[1].number

    smallest = shrunk(whole, lambda each: flag in each.flags and needed in [s.number for s in each.steps], 60)

    assert smallest.flags == (flag,) and [step.number for step in smallest.steps] == [needed, whole.steps[-1].number]
    assert not any(request.fields or request.stream for request in requests_of({0: smallest}))
    assert replace(smallest, speculation="", slots=1) == smallest


def test_flag_that_the_table_lacks_is_named():
    listed = "-ub,   --ubatch-size N     size\n--brand-new N     does more\n--spec-type none,ngram-mod,novel   kinds\n"

    assert unexplored(listed) == ["--brand-new", "--spec-type novel"]


@pytest.mark.parametrize("seed", range(12))
def test_reference_is_given_no_other_value_of_a_field_than_the_server_is(seed):
    for scenario in (each for each in scenarios.drawn(seed).values() if each.serves == "text"):
        questioner = Questioner(SimpleNamespace(scenario=scenario, flags={}))
        for request in (each for each in requests_of({0: scenario}) if each.dialect == "completion"):
            sent, meant = questioner.body(request), questioner._meant(request)
            shared = sent.keys() & meant.keys()

            assert {name: sent[name] for name in shared} == {name: meant[name] for name in shared}, request
