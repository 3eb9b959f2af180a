"""A mistake, or a machine that lacks something, gets a short message and the right exit status."""

import socket
from pathlib import Path

import pytest

from support import PROCESS, load, pinproof

NO_DOCKER = {"DOCKER_HOST": "unix://" + str(Path(__file__).with_name("no-such.sock"))}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "--llama", "newest"], "bad pin 'newest'"),
        (["check", "--llama", "bin:nowhere", *PROCESS], "no such file"),
        (["check", "--ik", "9222"], "for ik, which takes"),
        (["check", "--only", "cahce"], "did you mean 'cache'"),
        (["check", "--shard", "3/2"], "bad --shard"),
        (["check", "--pins", "."], "cannot read"),
        (["check", "--model", "none.gguf", *PROCESS], "cannot read the model"),
        (["check", "--model", __file__, *PROCESS], "not a GGUF"),
        (["check", "--client", "no_such:Client", *PROCESS], "cannot load --client"),
        (["check", "--traces", "none", *PROCESS], "no traces"),
        (["check", "--json", "."], "it is a folder"),
        (["diff", "9222"], "OLD and NEW"),
        (["diff", "--base", "main"], "is in none"),
        (["bisect", "9222", "7327"], "an earlier and a later"),
        (["selftest", "-k", "no-such-mutant"], "no mutant"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_bad_input_exits_2(words, message):
    output = pinproof(*words, status=2)
    assert message in output and len(output.splitlines()) <= 2


def test_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in pinproof("serve", "llama", "--port", taken.getsockname()[1], status=2)


def test_missing_docker_is_not_a_skip():
    assert "no Docker engine" in pinproof("check", "--runtime=docker", status=3, **NO_DOCKER)


def test_missing_gpu_is_not_a_skip():
    assert "needs an NVIDIA GPU" in pinproof("check", "--device=cuda", *PROCESS, status=3, CUDA_VISIBLE_DEVICES="")


def test_empty_selection_is_not_a_pass():
    assert "no check of this run fits" in pinproof("check", "-k", "nothing_is_named_so", *PROCESS, status=2)


def test_url_where_nothing_listens_is_not_a_pass():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"url:http://127.0.0.1:{reserved.getsockname()[1]}"
        assert "nothing answers" in pinproof("check", "--jev", url, "--only=rollback", status=3)


def test_missing_compiler_is_named(own_cache):
    Path("CMakeLists.txt").touch()
    assert "no C compiler" in pinproof("check", "--llama=src:.", "-k", "test_alias", *PROCESS, status=3, CC="no-cc")


def test_doctor_says_what_is_missing(own_cache):
    Path("pins.toml").write_text('ik = "crate:0.1.1"')
    pinproof("doctor", "--json=r.json", status=3, CXX="no-c++", **NO_DOCKER)
    states = {each["name"]: each["state"] for each in load("r.json")["findings"]}
    assert (states["C compiler"], states["C++ compiler"], states["docker"]) == ("ok", "MISSING", "optional")


def test_ascii_locale_gives_escapes_or_a_message(tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    (tmp_path / "pins.toml").write_text('llama = "9222"\nmodel = "café.gguf"', encoding="utf-8")
    (tmp_path / "a.gbnf").write_text('root ::= "é"', encoding="utf-8")
    (tmp_path / "a.json").write_text('{"type": "null"}')

    assert "LC_ALL=C.UTF-8" in pinproof("doctor", status=2, **ascii_only)
    assert r"derives \xe9" in pinproof("grammar", "a.gbnf", "--schema", "a.json", status=1, **ascii_only)
