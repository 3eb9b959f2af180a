"""What a client or a launch script can see of a build. `pinproof diff` compares these surveys."""

import pytest

from pinproof.checks import as_control, engaged, expect
from pinproof.checks.generated import unexplored
from pinproof.checks.judges import listed_defaults, listed_flags, listed_replacements, meanings, shape
from pinproof.errors import TOKENS

CHAT = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2, "temperature": 0}
RELIED_ON = {
    "/health.status": "string",
    "/props.total_slots": "number",
    "/props.default_generation_settings.n_ctx": "number",
    "/completion.content": "string",
    "/completion.stop": "boolean",
    "/completion.truncated": "boolean",
    "/completion.tokens_evaluated": "number",
    "/completion.tokens_predicted": "number",
    "/completion.timings.prompt_n": "number",
    "/completion.timings.predicted_ms": "number",
    "/v1/chat/completions.choices[].message.content": "string",
    "/v1/chat/completions.choices[].finish_reason": "string",
    "/v1/chat/completions.usage.total_tokens": "number",
    "/v1/completions.choices[].text": "string",
    "/v1/models.data[].id": "string",
    "/tokenize.tokens[]": "number",
}
VARY_BY_RUN = ("seed", "model", "n_ctx")


def test_response_fields(server, evidence):
    """The response fields that clients read are present, and have their usual types."""
    with as_control():
        server.complete("Hello", 2)
    requests = {
        "/completion": server.request("Hello", 2, cache_prompt=False),
        "/v1/chat/completions": CHAT,
        "/v1/completions": {"prompt": "Hello", "max_tokens": 2, "temperature": 0},
        "/tokenize": {"content": "Hello"},
    }
    evidence["fields"] = fields = {}
    for path, body in (requests | dict.fromkeys(["/health", "/props", "/v1/models", "/slots"])).items():
        reply = server.endpoint.send("POST" if body else "GET", path, body)
        fields |= shape(reply.json(), path) if reply.status == 200 else {path: f"HTTP {reply.status}"}

    wrong = [f"{name} is {fields.get(name, 'missing')}" for name, kind in RELIED_ON.items() if fields.get(name) != kind]
    expect(not wrong, ", ".join(wrong), f"fields-differ: {wrong}")


def test_cache_n_is_reported(server):
    """`timings.cache_n` is the number of prompt tokens that the server did not have to evaluate."""
    server.complete("The harbour was quiet", 1)
    reply = server.complete("The harbour was quiet that morning", 1).raw
    if "cache_n" not in reply["timings"]:
        pytest.skip("this build has no timings.cache_n")

    assert reply["timings"]["cache_n"] == reply["tokens_evaluated"] - reply["timings"]["prompt_n"]


@pytest.mark.needs("launch")
def test_flags_and_defaults(engine, evidence):
    """`--help` lists the basic flags, and a plain server's defaults are those that /props gives."""
    flags = listed_flags(help_text := engine.output_of("--help")[1])
    engaged(flags, "--help lists no flag")
    server = engine.server(slots=None)
    with as_control():
        server.complete("Hello", 2)
    used = server.endpoint.post("/completion", {"prompt": "Hello", "n_predict": 1})["generation_settings"]
    told = server.properties["default_generation_settings"]
    told = told.get("params", told)

    evidence["unexplored"] = [] if server.speaks_ik else unexplored(help_text)
    evidence["flags"] = dict.fromkeys(flags, "listed")
    evidence |= {"flag_meanings": meanings(flags), "replacements": listed_replacements(help_text)}
    settings = {name: round(value, 4) if isinstance(value, float) else value for name, value in used.items()}
    evidence["defaults"] = listed_defaults(flags) | {"slots": server.properties["total_slots"]}
    evidence["defaults"] |= {name: value for name, value in settings.items() if name not in VARY_BY_RUN}
    expect(
        not (missing := {"-m", "-c", "-np", "--host", "--port"} - flags.keys()),
        f"--help lacks {missing}",
        f"flags-missing: {sorted(missing)}",
    )
    for name in ("temperature", "top_k", "top_p", "min_p", "repeat_penalty"):
        assert used[name] == told[name], f"/props says that {name} is {told[name]}, but a request gets {used[name]}"


def test_interleaved_conversations_keep_their_cache(server, fresh_text):
    """Two conversations that take turns on one slot both reuse their cache."""
    first, second = (
        server.tokenize(fresh_text() + text * 12, start=True) for text in ("The ferry left. ", "1, 2, 3; ")
    )
    longer = first + server.complete(first, 1).tokens + server.tokenize(" And then")
    server.complete(second, 1)

    cached = server.complete(longer, 1).cached_tokens

    expect(
        cached >= len(first),
        f"another conversation cost this one its cache: {cached} of {len(first)} tokens are left",
        "cache-not-reused",
        len(first) - cached,
        TOKENS,
    )
