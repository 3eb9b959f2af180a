"""Bundles of a tiny tree: what is packed, what a host refuses, and how a run's attempts add up."""

import os
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from pinproof.builds import conda, interpreter, upstream
from pinproof.builds.bundle import archive, pack, packages
from pinproof.builds.bundle.unpack import install_bundle
from pinproof.builds.devices import CPU
from pinproof.builds.pins import parse_pin
from pinproof.builds.trees import fingerprint
from pinproof.commands.runs.attempts import joined, share_of, still_to_run
from pinproof.errors import BadInput, CannotVerify
from pinproof.results.records import Report
from pinproof.results.verdict import decide
from pinproof.system.cache import Entry, cached
from support import check, pinproof

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """A real bundle, less what is downloaded: the host of these tests has the packages."""
    root = tmp_path_factory.mktemp("packer")
    tree = write(root / "tree", {"CMakeLists.txt": "", "src/a.cpp": "int a;", "big.gguf": "x", ".git/HEAD": "x"})
    (tree / "linked.cpp").symlink_to(tree / "src/a.cpp")
    headers = interpreter.Interpreter(Path(), Path(), write(root / "include", {"Python.h": "carried"}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PINPROOF_CACHE", str(root / "cache"))
        cached(upstream.ENTRY, lambda folder: write(folder, {"a.jinja": "template"}) and None)
        patch.setattr(upstream, "upstream_file", lambda name: None)
        patch.setattr(pack, "packaged_interpreter", lambda: headers)
        patch.setattr(packages, "packages", lambda *_: Entry(write(root / "site", {"carried.py": ""}), {}))
        pack.pack(root / "b.pyz", {"llama": parse_pin(f"src:{tree}")}, CPU, PYTHON, source_only=True)
    return root / "b.pyz"


def run_on_a_host(bundle, *words):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run([sys.executable, bundle, *words], env=environment, capture_output=True, text=True)


def rewritten(packed, **changes):
    manifest = replace(archive.read_bundle(packed).manifest, **changes)
    archive.write_bundle(Path("other.pyz"), manifest, {}, packages.program())
    return "other.pyz"


def test_installed_tree_has_the_identity_of_the_packed_one(packed, own_cache):
    tree = Path(install_bundle(archive.read_bundle(packed))["llama"].value)

    assert tree.is_relative_to(own_cache)
    assert fingerprint(tree) == fingerprint(packed.parent / "tree") != {}
    assert not (tree / "big.gguf").exists()
    assert (own_cache / upstream.ENTRY / "a.jinja").read_text() == "template"


def test_bundle_runs_its_own_pinproof(packed, own_cache):
    done = run_on_a_host(packed, "--install")

    assert done.returncode == 0 and "pinproof check --llama src:" in done.stdout, done.stderr
    (home,) = own_cache.glob("bundles/python-*")
    assert (home / "carried.py").exists() and (home / "pinproof/_data/suites/cache").is_dir()


def test_host_with_no_conda_uses_its_python_and_the_carried_headers(packed, own_cache, monkeypatch):
    monkeypatch.setattr(conda, "has_client", lambda: False)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: "/no/headers")
    with pytest.raises(CannotVerify, match="install python3-dev"):
        interpreter.subject_interpreter()

    install_bundle(archive.read_bundle(packed))

    python = interpreter.subject_interpreter()
    assert (python.program, (python.headers / "Python.h").read_text()) == (Path(sys.executable), "carried")


@pytest.mark.parametrize("damage", ["empty", "half", "last byte", "appended", 0.01, 0.5, 0.9999])
def test_cut_or_altered_bundle_changes_nothing(packed, own_cache, damage):
    data = bytearray(packed.read_bytes())
    if isinstance(damage, float):
        data[int(len(data) * damage)] ^= 1
    else:
        data = {"empty": b"", "half": data[: len(data) // 2], "last byte": data[:-1], "appended": data + b"\n"}[damage]
    Path("b.pyz").write_bytes(data)

    with pytest.raises(BadInput, match="cut short or altered"):
        archive.read_bundle(Path("b.pyz"))
    if damage in ("half", 0.5):
        assert "cut short" in pinproof("bundle", "--install", "b.pyz", status=2)
        done = run_on_a_host("b.pyz")
        assert done.returncode and "cut short" in done.stderr
    assert not own_cache.exists()


def test_bundle_for_another_host_or_release_is_refused(packed, own_cache, monkeypatch):
    done = run_on_a_host(rewritten(packed, python="3.99"))
    assert done.returncode == 3 and f"--python {PYTHON}" in done.stderr
    with pytest.raises(BadInput, match="not a place in the cache"):
        archive.read_bundle(Path(rewritten(packed, parts=(archive.Part("sources/../../x", {}),))))
    with monkeypatch.context() as newer:
        manifest = archive.read_bundle(packed).manifest
        newer.setattr(archive, "FORMAT", 2)
        archive.write_bundle(Path("newer.pyz"), manifest, {}, {})
    with pytest.raises(BadInput, match=r"format 2 .* upgrade"):
        archive.read_bundle(Path("newer.pyz"))
    assert not own_cache.exists()


def test_run_without_the_packers_own_stack_is_refused(packed, own_cache):
    assert "sets model" in pinproof("bundle", "--run", rewritten(packed, settings=("model",)), status=2)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--llama=image:x"], "cannot be packed"),
        (["--llama=release:9222", "--source-only"], "binary archive"),
        (["--device=lavapipe", "--source-only"], "itself a binary"),
        (["--python=2.7"], "3.11 or later"),
        (["--model=m.gguf"], "--model is for --run"),
        (["--install", "--llama=9222"], "is for packing"),
        (["--install"], "cannot read"),
    ],
)
def test_bad_usage_writes_nothing(own_cache, words, said):
    assert said in pinproof("bundle", *words, "b.pyz", status=2)
    assert not os.listdir()


A, B, C = "cache/t.py::a[llama]", "cache/t.py::b[llama-x]", "mtp/t.py::c[ik]"


def attempt(outcomes, not_run=(), checksum="1", **more):
    targets = [{"name": name, "pin": name, "runtime": "process", "checksum": checksum} for name in ("llama", "ik")]
    checks = [check(name, outcome, target="ik" if name == C else "llama") for name, outcome in outcomes.items()]
    return Report(**{"targets": targets, "checks": checks, "not_run": [*not_run], "partial": bool(not_run)} | more)


def test_only_what_has_no_verdict_is_run_again():
    first = attempt({A: "passed", B: "error"}, [C])

    assert still_to_run(first) == (B, C)
    assert decide(joined([first, attempt({B: "passed"}, [C])])).status == 3
    assert decide(joined([first, attempt({B: "passed", C: "passed"})])).status == 0


def test_later_attempt_cannot_hide_a_failure_or_a_gap():
    rest = attempt({A: "passed", C: "passed"})

    assert decide(joined([attempt({A: "failed"}, [C]), rest])).status == 1
    assert decide(joined([attempt({A: "passed"}, [B, C]), rest])).status == 3
    assert decide(joined([attempt({A: "passed"}, [C], missing=["a fixture failed"]), rest])).status == 3
    with pytest.raises(CannotVerify, match="another build"):
        joined([attempt({A: "passed"}, [C], checksum="2"), rest])


def test_pin_gets_its_verdict_once_all_its_checks_have_run():
    assert share_of(attempt({A: "passed"}, [B, C]), "llama") is None

    waiting_for_ik = attempt({A: "passed", B: "passed"}, [C])

    assert (decide(share_of(waiting_for_ik, "llama")).status, decide(waiting_for_ik).status) == (0, 3)
    assert share_of(waiting_for_ik, "ik") is None
