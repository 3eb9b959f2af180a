"""Generated results, reports and lists of known failures, for the properties of a verdict."""

from hypothesis import strategies as st

from pinproof.config.known_failures import KnownFailure
from pinproof.errors import NATS, Failure, Kind
from pinproof.results.defects.catalogue import Catalogue, Defect
from pinproof.results.defects.expectations import Expectations
from pinproof.results.defects.observations import Observations, Observed
from pinproof.results.records import CheckResult, Report, TargetFacts
from pinproof.results.verdict import Terms

DROPPED, OTHER = Failure(Kind.WRONG, "constraint-dropped"), Failure(Kind.REFUSED, "http-500")
SLIGHT, GROSS = (Failure(Kind.WRONG, "logprobs-differ", nats, NATS) for nats in (0.5, 25))
HANG, CRASH = Failure(Kind.HANG, "no-answer: POST /completion"), Failure(Kind.CRASH, "exit-139")
IDS = ("a", "b", "c")

CODES = ["constraint-dropped", "logprobs-differ", "no-answer*"]
entries = st.builds(
    KnownFailure,
    checks=st.sampled_from((*IDS, "*")),
    builds=st.sampled_from(["1", "2", "9"]),
    reason=st.just("why"),
    code=st.sampled_from(CODES),
    max_size=st.sampled_from([None, 1]),
) | st.builds(KnownFailure, checks=st.just("*"), builds=st.sampled_from(["1", "2"]), reason=st.just("why"))


@st.composite
def any_terms(draw, own=True):
    catalogue = Catalogue(Defect(name=str(index), says="x", checks="*", codes=code) for index, code in enumerate(CODES))
    builds = [Observed("llama.cpp", "cpu", (number,), str(number)) for number in draw(st.sets(st.integers(0, 3)))]
    for build in builds:
        build.shows.update(draw(st.dictionaries(st.sampled_from("012"), st.sets(st.sampled_from(IDS)))))
    return Terms(Expectations(draw(st.lists(entries, max_size=3 * own)), catalogue, Observations(builds)))


terms = any_terms()


def result(name, outcome, failure=None, reruns=()):
    return CheckResult(id=name, promise="cache", target="llama", outcome=outcome, failure=failure, reruns=list(reruns))


@st.composite
def checks(draw, name, again=True):
    outcome = draw(st.sampled_from(["passed"] * 5 + ["failed", "known", "known", "unsupported", "error"]))
    failure = draw(st.sampled_from([DROPPED, DROPPED, OTHER, SLIGHT, HANG])) if outcome in ("failed", "known") else None
    judged = again and outcome not in ("unsupported", "error")
    return result(name, outcome, failure, draw(st.lists(checks(name, again=False), max_size=2)) if judged else ())


def reports(pin):
    target = TargetFacts(name="llama", pin=pin, runtime="process")
    return st.tuples(*map(checks, IDS)).map(lambda found: Report(targets=[target], checks=list(found)))
