"""A router serves each model as a plain server would, and loads, lists and frees them as it is told."""

import pytest

from pinproof.checks import Unsupported, as_control, expect
from pinproof.checks.generated import (
    SAME_ANSWER,
    Ledger,
    breach,
    dialects,
    help_of,
    require_service,
    routers,
    seeded,
    surface,
)
from pinproof.checks.probes import probe

pytestmark = [pytest.mark.needs("probe", "launch", "token-ids"), pytest.mark.disruptive]
MODELS = routers.MODELS
RACES = 6  # some builds miss a death only in most runs


@pytest.mark.parametrize("source", ["folder", "preset"])
def test_model_answers_as_a_plain_server(engine, spec, tmp_path, source):
    """On each route, a model behind a router gives the same answer as a plain server with the same flags."""
    draw, ledger = seeded("router", spec.seed), Ledger()
    preset = routers.preset(draw) if source == "preset" else routers.Preset("")
    router = routers.start(engine, tmp_path, ini=preset.text)
    require_service(engine)
    routes = surface().routes_that_speak("completion", "text", "chat", "responses", "messages")

    for index, route in enumerate(routes):
        name, dialect, stream = list(MODELS)[index % len(MODELS)], surface().routes[route].speaks, draw.random() < 0.5
        flags = (*routers.exact(), *preset.flags.get(name, ()))
        plain = engine.server(MODELS[name], context=512, flags=flags).endpoint
        body = dialects.body_for(dialect, ["High tide at noon"], {dialects.LIMIT: 8, "temperature": 0}, stream)
        with ledger.case(
            route, f"{route} for {name}, with {' '.join(flags[len(routers.exact()) :])}", about=route
        ) as case:
            wanted = dialects.read(dialect, plain.send("POST", route[5:], body).accepted().body, stream)
            reply = router.send(route[5:], name, **body)
            got = dialects.read(dialect, reply.accepted().body, stream) if reply.status != 404 else None
            case.text = got and got.texts[0]
            if not got or (got.texts, got.generated) != (wanted.texts, wanted.generated):
                breach(
                    case,
                    SAME_ANSWER,
                    "router",
                    f"it gives {got.texts if got else 404}, and a plain server {wanted.texts}",
                )

    ledger.conclude()


@pytest.mark.parametrize("source", ["folder", "preset", "versioned-preset"])
def test_list_is_what_was_given(engine, tmp_path, source):
    """A new router's model lists show each of its models once, as unloaded, and nothing else."""
    sections = "".join(f"[{name}]\nmodel = {probe(model).path}\n" for name, model in MODELS.items())
    ini = {"folder": "", "preset": sections, "versioned-preset": f"version = 1\n{sections}"}[source]
    router = routers.start(engine, tmp_path, ini=ini)
    unasked = router.loaded()
    with as_control():
        router.text("first")

    for path in ("/models", "/v1/models"):
        listed = set(router.listed(path))
        expect(
            listed == set(MODELS), f"{path} lists {sorted(listed)}", f"models-listed: {sorted(listed ^ set(MODELS))}"
        )
    assert not unasked, "a model is loaded before anything asked for it"


def test_models_load_and_unload_when_told(engine, tmp_path):
    """With autoload off, a router serves a model only while it is loaded, and never serves an unknown one."""
    router = routers.start(engine, tmp_path, "--no-models-autoload")
    assert 400 <= router.answer("first").status < 500, "a model that is not loaded is not refused"

    router.send("/models/load", "first").accepted()
    router.wait("loaded the model", lambda: router.listed()["first"]["value"] == "loaded")
    router.text("first")
    assert router.loaded() == {"first"}, f"one model was loaded, and the list has {router.loaded()}"
    assert 400 <= router.answer("no-such-model").status < 500, "an unknown model is not refused"

    router.send("/models/unload", "first").accepted()
    router.wait("unloaded the model", lambda: not router.loaded())
    assert 400 <= router.answer("first").status < 500, "a model that was unloaded is not refused"


def test_least_recently_used_model_makes_room(engine, tmp_path):
    """A router loads no more than `--models-max` models, and makes room by unloading the least recently used."""
    router = routers.start(engine, tmp_path, "--models-max", "2")

    for name in ("first", "second", "first", "third"):
        router.text(name)

    router.wait("kept to its limit", lambda: len(router.loaded()) <= 2)
    loaded = sorted(router.loaded())
    expect(loaded == ["first", "third"], f"after first, second, first and third it has {loaded}", "wrong-model-evicted")


def test_model_sleeps_and_wakes(engine, tmp_path):
    """An idle model falls asleep even while its router is polled, and gives the same answer when it wakes."""
    if "--sleep-idle-seconds" not in help_of(engine):
        raise Unsupported("this build has no --sleep-idle-seconds")
    router = routers.start(engine, tmp_path, "--sleep-idle-seconds", "1")
    before = router.text("first")

    router.wait("let the model sleep", lambda: router.server.endpoint.get("/props?model=first")["is_sleeping"], 5)

    assert router.text("first") == before, "the answer differs after sleep"


def test_model_that_cannot_load_is_an_error(engine, tmp_path):
    """A router gives an error for a model whose server dies at the start, and still serves its other models."""
    for name in (broken := [f"broken-{index}" for index in range(RACES)]):
        (tmp_path / f"{name}.gguf").write_bytes(probe("attention").path.read_bytes()[:20_000])
    router = routers.start(engine, tmp_path)
    with as_control():
        router.text("second")
    router.server.endpoint.timeout /= 4

    for name in broken:
        assert router.answer(name).status >= 400, "a broken model is served"

    router.wait("marked the model as failed", lambda: router.listed()[broken[-1]].get("failed"))
    router.text("first")


def test_model_whose_server_dies_is_started_again(engine, tmp_path):
    """If a model's server is killed, the router's list says so, and the next request gets the same answer as before."""
    router = routers.start(engine, tmp_path)
    with as_control():
        before = router.text("first")
    assert list(router.loaded()) == ["first"], "the list does not show only the model that answered as loaded"

    for _ in range(RACES):
        router.server.endpoint.instance.kill_child(str(tmp_path / "first.gguf"))

        router.wait("noticed the death", lambda: not router.loaded(), 4)
        assert router.text("first") == before, "the answer differs after a new start"


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "plain"])
def test_client_that_leaves_frees_the_slot(engine, tmp_path, stream):
    """When a router's client hangs up during a long generation, the model stops generating."""
    router = routers.start(engine, tmp_path, "-c", "65536")
    with as_control():
        router.text("first")
    body = {"model": "first", "prompt": "Go on", "n_predict": 60_000, "ignore_eos": True, "stream": stream}

    router.server.endpoint.abandon("/completion", body, after=0.3)

    slots = "/slots?model=first"
    router.wait(
        "freed the slot", lambda: not any(each["is_processing"] for each in router.server.endpoint.get(slots)), 4
    )
