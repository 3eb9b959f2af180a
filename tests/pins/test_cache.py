import os
import subprocess
import sys
from pathlib import Path

import pytest

from pinproof.errors import CannotVerify
from pinproof.system.cache import MANIFEST, cached, is_cached
from support import pinproof, wait_for

pytestmark = pytest.mark.usefixtures("own_cache")

SLOW_MAKER = """
import sys, time
from pinproof.system.cache import cached
def make(folder):
    with open("makers", "a") as log:
        log.write("x")
    (folder / "llama-server").write_text("half")
    time.sleep(float(sys.argv[1]))
    (folder / "llama-server").write_text("whole")
print((cached("builds/b", make).path / "llama-server").read_text())
"""


def make(folder):
    (folder / "llama-server").write_text("whole")


def maker(seconds):
    return subprocess.Popen([sys.executable, "-c", SLOW_MAKER, str(seconds)], stdout=subprocess.PIPE, text=True)


def flip_keeping_size_and_date(entry):
    status = (entry / "llama-server").stat()
    (entry / "llama-server").write_text("WHOLE")
    os.utime(entry / "llama-server", ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        flip_keeping_size_and_date,
        lambda entry: (entry / "llama-server").unlink(),
        lambda entry: (entry / MANIFEST).write_text("{"),
    ],
    ids=["changed", "deleted", "manifest"],
)
def test_damaged_entry_is_made_again(damage):
    damage(cached("builds/b", make).path)
    assert (cached("builds/b", make).path / "llama-server").read_text() == "whole"


def test_full_disk_leaves_no_entry(own_cache):
    def fill_the_disk(folder):
        make(folder)
        Path("/dev/full").write_text("x")

    with pytest.raises(CannotVerify, match="No space left"):
        cached("builds/b", fill_the_disk)
    assert not (own_cache / "builds/b").exists()


def test_two_runs_at_once_make_an_entry_once():
    runs = [maker(0.5), maker(0.5)]
    assert [run.communicate()[0] for run in runs] == ["whole\n"] * 2
    assert Path("makers").read_text() == "x"


def test_killed_run_leaves_no_entry_and_clean_waits_for_runs(own_cache):
    with maker(60) as run:
        wait_for((own_cache / "builds/b/llama-server").exists)
        assert "another run is using" in pinproof("clean", "builds/b", status=3)
        run.kill()
    assert not is_cached("builds/b")
    assert maker(0).communicate()[0] == "whole\n"

    (own_cache / "not-ours").touch()
    assert "builds/b" in pinproof("clean", "--dry-run") and is_cached("builds/b")
    pinproof("clean", "builds")
    assert not is_cached("builds/b") and (own_cache / "not-ours").exists()
