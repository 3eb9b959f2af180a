"""pinproof as users get it: installed, and run from an empty folder."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support import ROOT, git, load

SELECTED = "test_golden or broken_grammar_is_not"


def wheel():
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", ROOT], check=True, capture_output=True)
    return next(Path("dist").glob("*.whl"))


def git_url():
    git("init", "copy")
    git("--git-dir=copy/.git", f"--work-tree={ROOT}", "add", "--all")
    git("-C", "copy", "commit", "-m", "Copy")
    return f"git+file://{Path('copy').resolve()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_copy_verifies_all_three_targets(source, tmp_path):
    venv.create("env")
    install = [sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--quiet", "--no-deps"]
    subprocess.run([*install, source()], check=True)
    # Borrow the dependencies. The .pth file among them that points at this checkout is not followed.
    next(Path("env").glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (empty := tmp_path / "empty").mkdir()

    where = subprocess.check_output(["env/bin/python", "-c", "import pinproof; print(pinproof.__file__)"], text=True)
    subprocess.run([tmp_path / "env/bin/pinproof", "check", "-k", SELECTED, "--json=../a.json"], cwd=empty, check=True)

    assert where.startswith(str(tmp_path))
    assert {check["target"] for check in load("a.json")["checks"]} == {"llama", "jev", "ik"}
    assert not list(empty.iterdir())
