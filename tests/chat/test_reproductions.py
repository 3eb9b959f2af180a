"""A saved script tells a faulty chat from a mended one. The replies come from a fake server."""

import json
import subprocess
import threading
from contextlib import closing

import pytest

from pinproof.errors import Failure, Kind
from pinproof.plugin.artifacts import overlaps_of
from pinproof.plugin.marks import marks_of
from pinproof.results.records import Reproduction
from pinproof.results.report.script import script
from pinproof.servers.clients.server import Server
from pinproof.servers.clients.trial import Exchange
from pinproof.servers.relay import Relay, Response
from pinproof.servers.runtime.instance import Attached, Command

CHAT, GREEDY = "/v1/chat/completions", ("llama-server", "--temp", "0")
SHOWS, GONE, CANNOT_TELL = 1, 0, 2


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def plain(content):
    return 200, compact({"choices": [{"message": {"content": content}}]})


def stream(*pieces):
    return 200, b"".join(b"data: %s\n\n" % compact({"choices": [{"delta": {"content": each}}]}) for each in pieces)


def exit_status(summary, paths, faulty, now, argv=GREEDY, request=b"{}"):
    """Of the script that is made from the faulty replies, when it gets those of `now`."""
    server = Server("llama", Attached(""), "", command=Command(argv))
    exchanges = [Exchange(server, "POST", path, request, *reply) for path, reply in zip(paths, faulty, strict=True)]
    replies = iter(Response({}, body, status) for status, body in now)
    with closing(Relay(lambda request: next(replies))) as relay:
        requests = [f"send {relay.url}{path} -d '{{}}'" for path in paths]
        text = script(
            Reproduction(requests=requests, marks=marks_of(exchanges, Failure(Kind.WRONG, "any"), summary)), summary
        )
        return subprocess.run(["sh", "-c", text], capture_output=True, timeout=60).returncode


FAULTS = {
    "content": ("the content is changed", [CHAT], [plain("Non")], [plain("Noon")]),
    "stream lacks text": ("they differ", [CHAT, CHAT], [plain("ab"), stream("")], [plain("ab"), stream("a", "b")]),
    "stream loses a repeat": ("they differ", [CHAT], [stream("é", '"', "\\", "\n")], [stream("é", '"', "\\", *"\n\n")]),
    "refusal before a control": (
        "the request gets HTTP 500",
        [CHAT, "/completion"],
        [(500, b"{}"), plain("Noon")],
        [plain("Noon"), plain("Noon")],
    ),
    "prompt": (
        "the prompt's text is not the template's\ngot    'Ø\\n\"b'\nwanted 'Ø\\nb'",
        ["/apply-template"],
        [(200, compact({"prompt": 'aØ\n"bc'}))],
        [(200, compact({"prompt": "aØ\nbc"}))],
    ),
    "tokens": ("other ids", ["/tokenize"], [(200, b'{"tokens":[1,2]}')], [(200, b'{"tokens":[1,2,3]}')]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_script_tells_the_fault_from_its_fix(name):
    summary, paths, faulty, mended = FAULTS[name]

    assert exit_status(summary, paths, faulty, now=faulty) == SHOWS
    assert exit_status(summary, paths, faulty, now=mended) == GONE


@pytest.mark.parametrize(("argv", "body"), [(("llama-server",), b"{}"), (GREEDY, b'{"temperature": 0.8}')])
def test_sampled_reply_tells_nothing(argv, body):
    replies = [(200, b'{"tokens":[1]}'), plain("Non")]

    assert exit_status("wrong", ["/tokenize", CHAT], replies, replies, argv, body) == CANNOT_TELL


@pytest.mark.parametrize(("first", "status"), [("Non", SHOWS), ("Noon", GONE)])
def test_requests_that_overlapped_are_sent_together_and_the_next_one_after_them(first, status):
    both, answered = threading.Barrier(2, timeout=20), []
    spans = {"/slow": (0, 5), "/quick": (1, 2), "/later": (6, 7)}
    exchanges = [Exchange(None, "POST", path, b"", began=began, ended=ended) for path, (began, ended) in spans.items()]

    def answer(request):
        if request.path != "/later":
            both.wait()
        answered.append(request.path)
        return Response({}, plain(first if request.path == "/slow" else "Tide")[1], 200)

    with closing(Relay(answer)) as relay:
        requests = [f"send {relay.url}{path} --data-binary @- <<'BODY'\n{{}}\nBODY" for path in spans]
        steps = Reproduction(requests=requests, marks=[['"Non"'], ["Tide"], ["Tide"]], overlaps=overlaps_of(exchanges))
        done = subprocess.run(["sh", "-c", script(steps, "")], capture_output=True, timeout=60)

    assert (done.returncode, answered[2:]) == (status, ["/later"])
