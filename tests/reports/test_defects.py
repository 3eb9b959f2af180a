"""The catalogue, the observations, and the one rule for a build that was never run."""

import ast
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinproof.errors import CONTROL_FAILED, NATS, Failure, Kind
from pinproof.results.defects.catalogue import Catalogue, Defect, shipped_catalogue
from pinproof.results.defects.expectations import Expectations, ruled
from pinproof.results.defects.observations import Observations, Observed, shipped_observations
from pinproof.results.records import CheckResult, Report, TargetFacts
from pinproof.results.verdict import Terms, decide
from pinproof.system import resources
from pinproof.system.files import write_json
from pinproof.system.wildcards import ByCheck, id_matches
from support import DROPPED_GRAMMAR, check, pinproof, report

FAULT = Failure(Kind.WRONG, "logprobs-differ", 1, NATS)
CATALOGUE = Catalogue(
    [
        Defect(name="old", says="x", checks="old*", codes=FAULT.code, max_size=2),
        Defect(name="new", says="x", checks="new*", sometimes="race", codes=FAULT.code),
        Defect(name="shader", says="x", checks="shader", codes=FAULT.code, device="vulkan"),
    ]
)
OBSERVED = Observations(
    [
        Observed("llama.cpp", "cpu", (5000,), "5000", "sum", "b1-abcdef0", {"old": {"old"}}),
        Observed("llama.cpp", "cpu", (6000,), "6000"),
        Observed("llama.cpp", "cpu", (7000,), "7000", shows={"new": {"new"}}),
        Observed("llama.cpp", "lavapipe", (5000,), "5000", shows={"old": {"old"}, "shader": {"shader"}}),
    ]
)
RULE = Expectations((), CATALOGUE, OBSERVED)


def target(build, **facts):
    return TargetFacts(name="llama", pin=build, **{"runtime": "process"} | facts)


def result(name, failure=FAULT, **more):
    outcome = "failed" if failure else "passed"
    return CheckResult(id=name, promise="cache", target="llama", outcome=outcome, failure=failure, **more)


def under_the_rule(check, target, device="cpu", rule=RULE):
    return ruled(check, rule.of(check, target, device))


@pytest.mark.parametrize(
    ("build", "known"),
    [
        (target("5000"), ["old"]),
        (target("6000"), []),
        (target("4000"), ["old"]),
        (target("5500"), ["old"]),
        (target("6500"), ["new", "race"]),
        (target("99999"), ["new", "race"]),
        (target("src:mine"), ["new", "race"]),
        (target("src:mine", checksum="sum"), ["old"]),
        (target("src:mine", number=5200), ["old"]),
        (target("src:mine", listed_as="6000"), []),
        (target("release:5000", listed_as="5000"), ["old"]),
        (target("bin:mine", build_info="b5100-1234567"), ["old"]),
        (target("bin:mine", build_info="b1-abcdef0"), ["old"]),
        (target("bin:mine", build_info="b1-unknown"), ["new", "race"]),
    ],
    ids=str,
)
def test_build_has_its_own_defects_or_else_its_neighbours(build, known):
    names = ("old", "new", "race", "new-case", "shader")

    assert [name for name in names if under_the_rule(result(name), build).outcome == "known"] == known
    for name in names:  # `diff` says the same of a failure that both sides have
        side = Report(targets=[build], checks=[result(name)])
        assert decide(side, side, Terms(RULE)).status == (0 if name in known else 3)


@pytest.mark.parametrize(
    ("build", "device", "known"),
    [("5000", "lavapipe", ["old", "shader"]), ("5000", "cuda", ["old"]), ("9000", "vulkan", ["new", "shader"])],
)
def test_device_adds_its_own_defects_to_those_of_the_cpu(build, device, known):
    outcomes = {name: under_the_rule(result(name), target(build), device).outcome for name in ("old", "new", "shader")}

    assert [name for name, outcome in outcomes.items() if outcome == "known"] == known


@pytest.mark.parametrize(("build", "known"), [("1", []), ("3", ["race"]), ("4", ["race"]), ("6", [])])
def test_defect_that_shows_only_sometimes_is_known_between_two_builds_that_have_it(build, known):
    shows = {2: {"new": {"new"}}, 5: {"new": {"new"}}}
    builds = [Observed("llama.cpp", "cpu", (each,), str(each), shows=shows.get(each, {})) for each in range(1, 7)]
    rule = Expectations((), CATALOGUE, Observations(builds))

    outcomes = {name: under_the_rule(result(name), target(build), rule=rule).outcome for name in ("new", "race")}

    assert [name for name, outcome in outcomes.items() if outcome == "known"] == known


def test_pass_is_an_error_on_the_observed_build_and_a_note_elsewhere():
    assert under_the_rule(result("old", None), target("5000")).outcome == "error"
    for passed in (
        under_the_rule(result("old", None), target("5001")),
        under_the_rule(result("old", None), target("5000"), "cuda"),
        under_the_rule(result("old", None), target("url:x", listed_as="5000", runtime="url")),
        under_the_rule(result("old", None, on_own_model=True), target("5000")),
    ):
        assert (passed.outcome, passed.not_shown) == ("passed", ["old"])


def test_check_that_no_build_was_observed_on_goes_by_the_defect():
    assert under_the_rule(result("new-case", by_default=False), target("7000")).outcome == "known"
    assert under_the_rule(result("new-case", by_default=False), target("6000")).outcome == "failed"


@pytest.mark.parametrize(
    "failure",
    [
        Failure(Kind.WRONG, FAULT.code, 2.1, NATS),
        Failure.of(Kind.WRONG, FAULT.code, float("nan")),
        Failure(Kind.CRASH, "exit-139"),
        Failure(Kind.WRONG, CONTROL_FAILED),
    ],
)
def test_defect_hides_no_other_fault_and_no_larger_one(failure):
    assert under_the_rule(result("old", failure), target("5000")).outcome == "failed"


def test_observe_writes_what_reports_show_and_names_a_failure_of_no_defect():
    def dropped(outcome, code="constraint-dropped"):
        return check(DROPPED_GRAMMAR, outcome, failure={"kind": "wrong", "code": code})

    for pin, outcome in {"1001": "failed", "1002": "known", "1003": "passed"}.items():
        write_json(Path(f"{pin}.json"), report(dropped(outcome), pin=pin))
    pinproof("observe", "1003.json", "1001.json", "1002.json", "--into=seen.toml")
    assert f'"1001..1002" = ["{DROPPED_GRAMMAR}"]' in Path("seen.toml").read_text()

    write_json(Path("again.json"), report(dropped("failed", "other"), pin="1002"))
    assert "no defect explains" in pinproof("observe", "again.json", "--into=seen.toml", status=1)
    assert f'"1001" = ["{DROPPED_GRAMMAR}"]' in Path("seen.toml").read_text()


def test_shipped_observations_are_as_generated_and_fit_the_catalogue():
    observations, catalogue = shipped_observations(), shipped_catalogue()
    observations.write(Path("again.toml"))
    shown = {(name, each) for build in observations.builds for name, ids in build.shows.items() for each in ids}

    assert Path("again.toml").read_text() == resources.OBSERVATIONS.read_text()
    assert [pair for pair in shown if pair[0] not in [each.defect.name for each in catalogue.exposures(pair[1])]] == []


def test_each_pattern_of_the_catalogue_names_a_check():
    template = f"--template={resources.ROOT / 'fixtures/templates/json-calls.jinja'}"
    runs = [[template, "--profile=thorough"], ["--model=probe:hybrid", "--server-args=-np 2"], ["--device=lavapipe"]]
    listing = [line for each in runs for line in pinproof("check", "--list", "--runtime=process", *each).split("\n")]
    patterns = {each for defect in shipped_catalogue().defects.values() for each in (*defect.checks, *defect.sometimes)}
    index = ByCheck((each, each) for each in patterns)

    ids = listing + [each.replace("[llama", "[ik") for each in listing]
    assert patterns - {pattern for each in ids for pattern, _ in index.about(each)} == set()


def test_defect_that_measures_an_error_bounds_it():
    sized = [
        each for each in shipped_catalogue().defects.values() if {"logprobs-differ", "vectors-differ"} & {*each.codes}
    ]

    assert sized and [each.name for each in sized if not each.max_size] == []


words = st.lists(st.sampled_from(["a", "b", "ab", "_", "::", "-", "/"]), max_size=5).map("".join)


@given(
    patterns=st.lists(st.lists(words, min_size=1, max_size=3).map("*".join)),
    check_id=words | st.builds("{}[{}]".format, words, words),
)
def test_index_finds_what_trying_every_pattern_finds(patterns, check_id):
    found = ByCheck((each, None) for each in patterns).about(check_id)

    assert [pattern for pattern, _ in found] == [each for each in patterns if id_matches(each, check_id)]


def test_suites_import_only_what_checks_are_written_with():
    modules = {
        name
        for path in resources.SUITES.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names])
        if name.startswith("pinproof")
    }

    assert {name.split(".")[1] for name in modules} <= {"checks", "errors", "subjects"}
    assert max(name.count(".") for name in modules) == 2
