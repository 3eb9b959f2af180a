"""The proxy and the driver give a clear error, never a number or tokens that they did not compute."""

import pytest

from pinproof.checks import assert_refused, assert_same_answers, assert_same_prediction
from pinproof.checks.probes import POISON

ASKED = {
    "noul": {"type": "noul", "instructions": "Is it late?"},
    "choice": {"type": "choice", "instructions": "Which?", "criteria": {"sea": None, "air": None}},
    "score": {"type": "score", "instructions": "How late?", "criteria": ["a day", "a week"]},
}


@pytest.mark.needs("probe")
def test_proxy_refuses_to_answer_from_nan_logits(jev):
    """The jev proxy gives an error for any question whose logits are not finite, and later answers are still right."""
    proxy = jev.proxy("poisoned")
    before = proxy.ask("The parcel is late.", ASKED)
    for name, question in ASKED.items():
        with assert_refused(f"a {name} on NaN logits", status=500, saying="finite"):
            proxy.ask(f"The parcel is late. {POISON}", {name: question})

    assert_same_answers(proxy.ask("The parcel is late.", ASKED), reference=before, source="before the failure")


@pytest.mark.models("attention")
def test_proxy_refuses_a_prompt_over_its_context(jev, model):
    """The jev proxy refuses a state that does not fit in its context, and does not cut it."""
    proxy = jev.proxy(model)

    with assert_refused("a prompt over the context", status=range(400, 500), saying=r"token|context"):
        proxy.ask("7; " * 80_000, {"late": ASKED["noul"]})

    assert proxy.ask("The parcel is late.", ASKED).answers


@pytest.mark.needs("probe")
@pytest.mark.parametrize("mtp", [None, {"n_max": 3}], ids=["greedy", "mtp"])
def test_driver_refuses_to_generate_from_nan_logits(ik, mtp):
    """The ik driver gives an error if the logits are not finite, and later generations are still right."""
    driver = ik.driver("poisoned_mtp")
    prompt = driver.tokenize("The ferry left")
    before = driver.generate(prompt, 8)

    with assert_refused("a prompt that gives NaN logits", status=500, saying="finite"):
        driver.generate(driver.tokenize(f"The ferry {POISON} left"), 8, mtp)

    assert_same_prediction(driver.generate(prompt, 8, mtp), reference=before)


def test_driver_refuses_what_it_cannot_compute(ik):
    """The ik driver names the cause when it refuses a context overflow, an unknown token or an empty prompt."""
    driver = ik.driver(mtp=False)

    for cause, prompt in {"overflow": [65] * 250, "token ids": [10**8], "empty": []}.items():
        with assert_refused(f"a request that should give {cause!r}", status=400, saying=cause):
            driver.generate(prompt, 16, n_ctx=256)


@pytest.mark.needs("no-next-n")
@pytest.mark.models("attention")
def test_driver_refuses_mtp_without_next_n(ik, model):
    """The ik driver refuses MTP on a model with no NextN layer, and does not quietly decode without it."""
    driver = ik.driver(model, mtp=False)

    with assert_refused("MTP with no NextN layer", status=400, saying="NextN"):
        driver.generate(driver.tokenize("The ferry left"), 8, {"n_max": 3})
