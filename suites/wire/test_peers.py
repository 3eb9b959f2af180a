"""Other people's clients and suites, and a second server, against a /v1/systemone server."""

import time

import pytest

from pinproof.checks import as_control, assert_same_answers, expect
from pinproof.checks.judges import agreement
from pinproof.checks.replies import jevcompat

STATE = "The parcel is three days late."
# jevcompat describes the hosted API. These are where jev, and so our proxy, departs from it on purpose.
DEPARTURES = {
    "choice.options": "jev takes at most 26 options, not 255",
    "request.unknown-fields": "jev refuses unknown fields, so that a misspelt one is not ignored",
    "auth.missing": "jev's 401 has a string as its detail, not an object",
    "auth.invalid": "likewise",
}


def test_official_sdk_works(jev):
    """The typesafe-sdk client gets the same /v1/systemone answers as a plain request, and can list the models."""
    from typesafe_sdk import Choice, Noul, RetryPolicy, Score, TypeSafeClient, TypeSafeError

    proxy = jev.proxy()
    asked = {
        "late": Noul(instructions="Is it late?"),
        "team": Choice(instructions="Who answers?", criteria={"sales": None, "post": "the carrier"}),
        "mood": Score(instructions="How upset?", criteria=["calm", "cross"]),
    }
    options = {
        "base_url": proxy.endpoint.url,
        "api_key": proxy.endpoint.api_key or "local",
        "timeout": proxy.endpoint.timeout,
    }
    try:
        with TypeSafeClient(compression=False, retry=RetryPolicy(max_retries=0), **options) as client:
            reply = client.system_one(state=STATE, questions=asked)
    except TypeSafeError as error:
        pytest.fail(f"the SDK raised {type(error).__name__}: {error}")

    seen = {
        "late": [reply.nouls["late"].noul],
        "team": list(reply.choices["team"].probabilities.values()),
        "mood": list(reply.scores["mood"].probabilities.values()),
    }
    plain = proxy.ask(STATE, {name: question.model_dump(exclude_none=True) for name, question in asked.items()})
    assert_same_answers(plain, reference=seen, source="through the SDK")


def test_jevcompat_finds_only_the_known_departures(jev, evidence):
    """The /v1/systemone server meets each of jevcompat's requirements, apart from jev's known departures."""
    proxy = jev.guarded_proxy("not-a-secret")

    with as_control():
        proxy.ask(STATE, {"late": {"type": "noul", "instructions": "Is it late?"}})

    outcomes = jevcompat.run(proxy.endpoint)

    evidence["jevcompat"] = {name: outcome for name, (outcome, _) in outcomes.items() if outcome != "pass"}
    unmet = {name: why for name, (outcome, why) in outcomes.items() if outcome == "fail" and name not in DEPARTURES}
    expect(
        not unmet, "; ".join(f"{name}: {why}" for name, why in unmet.items()), f"requirements-unmet: {sorted(unmet)}"
    )


@pytest.mark.option("reference")
def test_agreement_study(jev, reference, spec, evidence):
    """The /v1/systemone server agrees with the `--reference` server on seeded scenarios, within the thresholds."""
    proxy = jev.proxy()
    scenarios = agreement.scenarios(120 if spec.thorough else 40, spec.seed)
    asked = agreement.FIVE_QUESTIONS | {"team": agreement.ROUTING}
    figures = agreement.agreement(
        *([server.ask(state, asked).raw for state in scenarios] for server in (proxy, reference))
    )

    for size, batch in {"one": {"q0": asked["q0"]}, "five": agreement.FIVE_QUESTIONS}.items():
        for prefix, server in (("", proxy), ("reference_", reference)):
            times = []
            for index in range(len(scenarios) // 4):  # a new state each time, so that no cache flatters a server
                state, began = f"{time.time_ns()} {agreement.long_state(index)}", time.perf_counter()
                server.ask(state, batch)
                times.append(1000 * (time.perf_counter() - began))
            figures |= {f"{prefix}{size}_p{rank}_ms": agreement.percentile(times, rank / 100) for rank in (50, 95)}

    evidence["study"] = {name: round(value, 4) for name, value in figures.items()}
    assert not (found := agreement.breaches(figures, agreement.parse_thresholds(spec.thresholds))), "; ".join(found)
