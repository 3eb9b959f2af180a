"""The same checks through each way of naming an engine and of running it."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from pinproof.servers.relay import json_response
from support import COMMAND, DROPPED_GRAMMAR, PROCESS, QUICK, ROOT, load, outcomes, pinproof, running

SOME = f"({QUICK}) or test_broken_grammar_is_not_silently_dropped or test_usage_adds_up or test_native_route"


def test_containers_processes_and_plain_pytest_agree():
    pinproof("check", "--llama", 9222, "-k", SOME, "--runtime", "docker", "--json", "docker.json")
    pinproof("check", "--llama", "b9222", "-k", SOME, *PROCESS, "--json", "process.json")
    plain = [sys.executable, "-m", "pytest", "suites", "--llama=9222", "-k", SOME, f"--json={Path.cwd()}/pytest.json"]
    subprocess.run(plain, cwd=ROOT, check=True)

    assert outcomes("docker.json") == outcomes("process.json") == outcomes("pytest.json")
    assert set(outcomes("docker.json").values()) == {"passed", "known", "unsupported"}
    assert {target["runtime"] for target in load("docker.json")["targets"]} == {"docker"}


def test_binary_of_a_published_build_has_its_known_failures(build):
    pinproof("check", "--llama", f"bin:{build.server}", "-k", SOME, "--json", "report.json")

    assert outcomes("report.json")[DROPPED_GRAMMAR] == "known"
    assert {check["target"] for check in load("report.json")["checks"]} == {"llama", "jev"}


def test_attached_server_is_not_crashed_unless_asked():
    with running("serve", "llama", "--llama", 9222, *PROCESS) as (_, url):
        options = ["--llama", f"url:{url}", "--json", "report.json"]
        assert "--allow-crashes" in pinproof("check", *options, "--only", "grammar,cache,fail_closed", status=3)
        assert outcomes("report.json")[DROPPED_GRAMMAR] == "unsupported"
        assert httpx.get(f"{url}/health").status_code == 200

        output = pinproof("check", *options, "-k", DROPPED_GRAMMAR, "--allow-crashes")

    assert "A grammar that does not parse is dropped" in output and outcomes("report.json") == {
        DROPPED_GRAMMAR: "known"
    }


def test_attached_judge_takes_its_key_from_the_environment():
    key = {"JEV_API_KEY": "key-of-this-test"}
    with running("serve", "jev", "--llama", 9222, *PROCESS, **key) as (_, url):
        options = ["--jev", f"url:{url}", "--only", "rollback"]
        assert "JEV_API_KEY" in pinproof("check", *options, status=3)

        pinproof("check", *options, "--json", "report.json", **key)

    assert key["JEV_API_KEY"] not in Path("report.json").read_text()


def test_agreement_study_tells_another_model_from_the_same_one():
    def judge(model):
        return running("serve", "jev", "--llama", 9222, "--model", f"probe:{model}", *PROCESS)

    with judge("attention") as (_, ours), judge("attention-f16") as (_, twin), judge("hybrid") as (_, other):
        study = ["check", "--jev", f"url:{ours}", "-k", "test_agreement_study", "--reference"]

        assert "five_p95_ms" in pinproof(*study, f"url:{twin}")
        assert "worst_dp is" in pinproof(*study, f"url:{other}", status=1)


def test_warm_cache_needs_no_network(build):
    pinproof("check", "--llama", 9222, "-k", SOME, *PROCESS)
    # A network namespace of its own holds nothing but a loopback interface, which starts out down.
    raise_loopback = (
        "import fcntl, os, socket, struct, sys;"
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41)); os.execv(sys.argv[1], sys.argv[1:])"
    )
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else []), sys.executable, "-c", raise_loopback]

    done = subprocess.run([*isolated, *COMMAND, "check", "--llama=9222", "-k", SOME, *PROCESS], capture_output=True)

    assert done.returncode == 0, done.stderr
    assert b"HOLDS" in done.stdout


def test_unknown_build_lists_the_nearest(serve):
    upstream = serve(lambda request: json_response({}, 404))

    output = pinproof("check", "--llama", 7400, *PROCESS, status=2, PINPROOF_RELEASES_URL=upstream)

    assert "7327" in output and "7423" in output
