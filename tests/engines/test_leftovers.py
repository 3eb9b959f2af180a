"""However a run ends, it leaves nothing running and touches no other run."""

import signal

import httpx
import psutil
import pytest

from support import PROCESS, load, running, start, wait_for


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("runtime", ["docker", "process"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_interrupted_run_leaves_only_its_partial_report(runtime, ending, marked_model, containers, tmp_path):
    def servers():
        return [each for each in psutil.process_iter(["cmdline"]) if "--slot-save-path" in (each.info["cmdline"] or ())]

    def mine():
        if runtime == "docker":
            return containers(marked_model)
        return [each for each in servers() if str(marked_model) in each.info["cmdline"] and alive(each)]

    options = ["--llama", 9222, "--runtime", runtime]
    with running("serve", "llama", *options) as (_, bystander):
        run = start("check", *options, "--model", marked_model, "--only", "cache,wire", "--json", "report.json")
        wait_for(lambda: (tmp_path / "report.json").exists() and mine(), 120)
        children = psutil.Process(run.pid).children(recursive=True)

        run.send_signal(ending)
        run.communicate(timeout=30)

        wait_for(lambda: not mine() and not any(map(alive, children)), 30)
        assert httpx.get(f"{bystander}/health").status_code == 200
    report = load("report.json")
    assert run.returncode == (-ending if ending == signal.SIGKILL else 3)
    assert report["partial"] and report["checks"] and report["not_run"] and report["exit_status"] == 3


def test_killed_diff_takes_both_of_its_runs_with_it():
    run = start("diff", 9222, 9222, *PROCESS, "--only", "cache,wire")

    def descendants():
        found = psutil.Process(run.pid).children(recursive=True)
        return found if sum("llama-server" in each.name() for each in found if alive(each)) >= 2 else None

    children = wait_for(descendants, 120)
    run.kill()
    run.communicate(timeout=30)

    wait_for(lambda: not any(map(alive, children)), 30)
