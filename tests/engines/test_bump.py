"""diff and bisect on published builds."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from pinproof.builds.pins import parse_pin
from pinproof.models.probes.named import probe
from support import DROPPED_GRAMMAR, PROCESS, QUICK, git, load, pinproof, start


def test_diff_names_the_dropped_grammar_and_its_reproduction_runs(build):
    selected = "test_broken_grammar_is_not_silently_dropped or test_flags_and_defaults or test_response_fields"
    line = "llama-server -m model.gguf --draft-max 8"

    output = pinproof("diff", 7327, 9222, "-k", selected, "--server-args", line, "--json", "diff.json", status=1)

    (regressed,) = load("diff.json")["regressed"]
    assert output.startswith("REGRESSED") and "silently dropped" in output and regressed["id"] == DROPPED_GRAMMAR
    assert "the old build accepts it" in output and "the new build REFUSES it" in output
    assert "--spec-type" in load("diff.json")["flags"]["added"]
    folder, search_path = Path(regressed["artifacts"]), f"{build.server.parent}:{os.environ['PATH']}"
    assert (folder / probe("attention").path.name).exists()
    again = subprocess.run("./reproduce.sh", cwd=folder, env={"PATH": search_path}, capture_output=True, timeout=60)
    assert b'"stop_type":"limit"' in again.stdout and again.returncode == 1


def test_build_against_itself_shows_nothing():
    selected = "test_golden or test_flags_and_defaults or test_response_fields or broken_grammar_is_not"

    done = start("diff", 9222, "b9222", "-k", selected, *PROCESS)

    lines = done.communicate()[0].splitlines()
    assert (
        done.returncode == 0
        and lines[0].startswith("SAFE")
        and lines[1:] == ["Also: 1 known defect carried over. -v shows them."]
    ), lines


def test_diff_of_a_branch_compares_what_it_changed():
    Path("pins.toml").write_text('llama = "7327"\nik = "crate:0.1.7"\n')
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "Pin")
    Path("pins.toml").write_text('llama = "9222"\nik = "crate:0.1.7"\n')

    pinproof("diff", "--base", "main", "-k", f"{DROPPED_GRAMMAR} or test_free_accepts", "--json", "diff.json", status=1)

    assert [check["id"] for check in load("diff.json")["new"]["checks"]] == [DROPPED_GRAMMAR]


def test_bisect_resumes_and_follows_a_fault_from_crash_to_silence():
    words = ["bisect", 7327, 9222, "-k", DROPPED_GRAMMAR, *PROCESS, "--json", "bisect.json"]
    first = start(*words)
    assert any(" is bad" in line for line in first.stderr)
    first.send_signal(signal.SIGINT)
    first.communicate(timeout=30)

    output = pinproof(*words)

    result = load("bisect.json")
    assert "resuming: 9222" in output
    assert (result["last_good"], result["first_bad"]) == ("7327", "7423")
    assert "segmentation fault" in result["checks"][DROPPED_GRAMMAR]


def test_bisect_confirms_its_ends():
    assert "9222 is not bad" in pinproof("bisect", 8646, 9222, "-k", QUICK, *PROCESS, status=2)


def test_bisect_of_commits_steps_over_one_that_does_not_build(build):
    """Each commit builds a wrapper around a real server, as a compiled tree would take minutes."""
    tree, good = Path("engine").resolve(), parse_pin("7327").install()
    tree.mkdir()
    git("-C", tree, "init")

    def commit(server):
        (tree / "server.sh").write_text(f'#!/bin/sh\nexec {server} "$@"\n# {len(commits)}\n')
        copy = "${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/server.sh bin/llama-server" if server else "false"
        (tree / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.14)\nproject(engine NONE)\n"
            f"file(MAKE_DIRECTORY ${{CMAKE_BINARY_DIR}}/bin)\nadd_custom_target(llama-server {copy})\n"
        )
        git("-C", tree, "add", ".")
        git("-C", tree, "commit", "-m", "Change")
        return git("-C", tree, "rev-parse", "HEAD").strip()

    commits = []
    for server in (good.server, good.server, None, good.server, build.server):
        commits.append(commit(server))

    ends = f"src:{tree}@{commits[0]}", f"src:{tree}@HEAD"
    pinproof("bisect", *ends, "-k", DROPPED_GRAMMAR, *PROCESS, "--json", "bisect.json")

    result = load("bisect.json")
    assert (result["last_good"], result["first_bad"], result["skipped"]) == (commits[3], commits[4], [commits[2]])


def test_diff_names_a_c_api_that_no_longer_compiles(build):
    changed = Path("changed").resolve()
    shutil.copytree(build.root / "include", changed / "include")
    (changed / "bin").mkdir()
    shutil.copy(build.server, changed / "bin")
    (changed / "lib").symlink_to(build.root / "lib")
    header = changed / "include" / "llama.h"
    header.write_text(header.read_text().replace("llama_memory_seq_rm", "llama_memory_seq_remove"))

    output = pinproof("diff", 9222, f"bin:{changed}", "-k", "test_usage", *PROCESS, status=1)

    assert "C API that no longer compiles (1)" in output and "llama_memory_seq_rm" in output
