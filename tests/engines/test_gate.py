"""The gate's costs on real servers, and OLD's kept results."""

import os
import shutil

from pinproof.models.probes.named import probe
from support import PROCESS, load, pinproof


def worse(path):
    return [case["name"] for case in load(path)["speed"] if case["slower"] and not case.get("accepted")]


def test_leak_is_found_and_can_be_accepted(wrapped):
    options = [wrapped("none"), wrapped("leaks"), *PROCESS, "--only", "bench", "-k", "memory", "--json", "diff.json"]

    assert "WORSE" in pinproof("diff", *options, status=1)
    assert "llama memory growth" in worse("diff.json")
    assert "accepted: we restart hourly" in pinproof("diff", *options, "--accept", "we restart hourly")


def test_leak_in_chats_alone_is_found(wrapped):
    pinproof("diff", wrapped("none"), wrapped("leaks-in-chats"), *PROCESS, "--only", "bench", "-k", "growth", status=1)


def test_what_a_pin_cannot_show_is_no_regression_and_no_evidence(wrapped):
    options = ["--only", "bench", "-k", "jev or draft"]

    output = pinproof("diff", 9222, wrapped("none"), *options, status=3)

    assert "no case of the gate with 'jev' in its name was measured" in output and "'draft'" not in output


def test_memory_is_seen_in_containers():
    pinproof("diff", 9222, 9222, "--runtime", "docker", "--only", "bench", "-k", "peak or draft", "--json", "diff.json")

    figures = {case["name"]: case["new"] for case in load("diff.json")["speed"]}
    assert figures["llama peak memory"] > 64 and figures["llama draft acceptance"] > 20


def test_old_is_kept_until_an_input_changes(tmp_path):
    def old_was_kept(*more):
        output = pinproof(
            "diff", 9222, 9222, *PROCESS, "-k", "computes_the_same", "--model", model, "--json", "diff.json", *more
        )
        kept = load("diff.json")["old"].get("kept", False)
        assert ("were kept from a run of" in output) == kept
        return kept

    model = shutil.copy(probe("attention").path, tmp_path / "mine.gguf")
    assert [old_was_kept(), old_was_kept(), old_was_kept("--rerun")] == [False, True, False]
    before = model.stat()
    model.write_bytes(model.read_bytes()[:-4] + b"\1\0\0\0")
    os.utime(model, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not old_was_kept()
