import json
import signal
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pinproof.checks.traces import capture, choice, replay, store
from pinproof.checks.traces.secrets import offered
from pinproof.errors import BadInput, CannotVerify
from pinproof.servers.relay import Response, json_response
from pinproof.system.files import replacing
from support import PROCESS, pinproof, running

HEADER = store.header_line(None, "1")
EXCHANGE = store.Recorded("/completion", {"prompt": "caf\u00e9\u2028"}, 200, {"content": "x"})
CLEAN = HEADER + EXCHANGE.line() * 2
SECRET = "sk-0123456789abcdef"
reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "/completion", "/v1/chat/completions"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["content", "choices", "timings", "tokens_evaluated", "message"]), inner)
    ),
    max_leaves=5,
)


def read(content):
    Path("t.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [exchange.line() for exchange in store.read_exchanges(Path("t.jsonl"))]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.rstrip(),
        HEADER + EXCHANGE.line() + HEADER + EXCHANGE.line(),
    ],
    ids=["bom", "utf16", "crlf", "blank_lines", "no_last_newline", "joined"],
)
def test_trace_reads_the_same_however_it_was_saved(content):
    assert read(content) == [EXCHANGE.line()] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[:-9], r"t.jsonl:3:\d+: not JSON"),
        (CLEAN.replace('"response"', '"responce"'), "t.jsonl:2: unknown key 'responce'; did you mean 'response'"),
        (CLEAN.replace('"format": 1', '"format": 2'), "upgrade"),
        (EXCHANGE.line(), "not a trace"),
        (HEADER + "[" * 100_000, "t.jsonl:2: nested deeper"),
    ],
    ids=["cut", "misspelt", "newer", "headless", "deep"],
)
def test_mistake_is_named_with_its_line(content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


@reusing_the_folder
@given(at=st.integers(0, len(CLEAN)), cut=st.integers(0, 9), junk=st.binary(max_size=6))
def test_damaged_trace_is_read_or_refused(at, cut, junk):
    with suppress(BadInput):
        assert len(read(CLEAN.encode()[:at] + junk + CLEAN.encode()[at + cut :])) <= 2


@reusing_the_folder
@given(path=st.sampled_from(store.ROUTES), response=json_values)
def test_any_stored_response_is_sized_or_refused(path, response):
    read(HEADER + store.Recorded(path, {}, 200, response).line())
    with suppress(BadInput):
        assert replay.longest_context(Path("t.jsonl")) >= 2048


def test_recorder_passes_a_stream_through_and_stores_no_credential(serve):
    events = [b'data: {"content": "a", "stop": false}\n\n', b'data: {"content": "", "stop": true}\n\n']

    def upstream(request):
        assert request.headers["Authorization"] == f"Bearer {SECRET}"
        if request.json.get("stream"):
            return Response({"Content-Type": "text/event-stream"}, b"", 200, iter(events))
        return json_response({"error": f"bad key {SECRET}"}, 400)

    kept, target = [], serve(upstream)
    url = serve(capture.recording(lambda path: target, lambda exchange, request: kept.append(exchange.line())))
    send = {"url": f"{url}/completion?key={SECRET}", "headers": {"Authorization": f"Bearer {SECRET}"}}

    assert httpx.post(**send, json={"prompt": "p", "stream": True}).content == b"".join(events)
    assert httpx.post(**send, json={"prompt": "p", "api_key": SECRET}).status_code == 400
    assert [json.loads(line)["status"] for line in kept] == [200, 400]
    assert len(json.loads(kept[0])["response"]) == 2
    assert SECRET not in "".join(kept)


def test_import_guesses_routes_drops_headers_and_never_overwrites():
    lines = [
        {"request": {"prompt": "p"}, "response": {"content": "x"}, "headers": {"Authorization": SECRET}},
        {"request": json.dumps({"messages": []}), "response": 'data: {"choices": []}\n\ndata: [DONE]\n'},
    ]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))

    assert "2 exchanges" in pinproof("record", "--import", "log.jsonl")
    assert [each.path for each in store.read_exchanges(Path("traces/log.jsonl"))] == list(store.ROUTES[:2])
    assert SECRET not in Path("traces/log.jsonl").read_text()
    assert "would be lost" in pinproof("record", "--import", "log.jsonl", status=2)


def test_failed_import_leaves_no_trace():
    Path("log.jsonl").write_text('{"request": {}, "response": {}}\n{"request": \n')
    assert "log.jsonl:2" in pinproof("record", "--import", "log.jsonl", status=2)
    assert list(Path("traces").iterdir()) == []


def test_full_disk_leaves_the_old_file_whole(monkeypatch):
    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    Path("golden.json").write_text("old")
    monkeypatch.setattr("os.fsync", no_space)
    with pytest.raises(CannotVerify, match="No space left"), replacing(Path("golden.json")) as stream:
        stream.write("new")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("golden.json", "old")]


def recorded(serve, chunks, request):
    stream = Response({"Content-Type": "text/event-stream"}, b"", 200, iter(chunks))
    kept, passed_over, target = [], [], serve(lambda _: stream)
    url = serve(capture.recording(lambda path: target, lambda exchange, _: kept.append(exchange), passed_over.append))
    assert httpx.post(f"{url}/completion", json=request | {"stream": True}).content == b"".join(chunks)
    return [exchange.response for exchange in kept] or passed_over


@pytest.mark.parametrize("ending", ["\n\n", "\r\n\r\n"])
@pytest.mark.parametrize(
    ("prompt", "events"),
    [
        ("p", [{"content": "data: [DONE]\n\n", "stop": False}, {"content": "", "stop": True}]),
        ("p", [{"content": "a", "stop": False}, {"error": {"code": 500}}]),
        (["p", "q"], [{"index": 0, "stop": True}, {"index": 1, "stop": False}, {"index": 1, "stop": True}]),
    ],
    ids=["content_reads_done", "error", "two_prompts"],
)
def test_stream_is_stored_whole(serve, prompt, events, ending):
    chunks = [f"data: {json.dumps(event)}{ending}".encode() for event in events]

    assert recorded(serve, chunks, {"prompt": prompt}) == [events]


def test_stream_that_is_cut_off_is_said_not_to_be_stored(serve):
    assert recorded(serve, [b'data: {"stop": false}\n\n'], {"prompt": "p"}) == [
        "POST /completion: the stream was cut off"
    ]


def test_only_what_the_server_reads_is_kept_and_the_prompt_stays():
    tool = {"function": {"parameters": {"properties": {"password": {"type": "string"}}}}}
    request = {"prompt": "Ask me anything", "max_tokens": 3, "tools": [tool]}
    keys = {"metadata": {"api_key": "one1one1"}, "extra_headers": {"Authorization": "Bearer two2two2"}}
    keys |= {"client_secret": "three333", "x": [{"sessionToken": "four4444"}], "user": "someone"}
    echo = {"error": {"message": "bad keys anything, one1one1 and five5555"}}

    stored = choice.chosen(
        store.Recorded("/completion", request | keys, 400, echo), offered({"X-Api-Key": "anything"}, "/?key=five5555")
    )

    assert stored.request == request
    assert stored.response["error"]["message"] == "bad keys [withheld], [withheld] and [withheld]"


def test_second_recorder_with_one_name_is_refused(serve):
    words = ["record", "--upstream", serve(lambda request: json_response({"content": "x"})), "--name", "chat/b"]
    with running(*words) as (recorder, url):
        assert "another recorder" in pinproof(*words, "--port", 0, status=2)
        httpx.post(f"{url}/completion", json={"prompt": "p"})
        httpx.post(f"{url}/infill", json={})
        recorder.send_signal(signal.SIGINT)
        assert "not recorded: 1 x POST /infill" in recorder.stdout.read()

    assert "test_replies_are_as_recorded[llama-chat/b]" in pinproof("check", "--list", "--traces=traces", *PROCESS)
