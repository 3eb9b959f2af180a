"""Upstream's release archives, from a local file server."""

import io
import os
import platform
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from pinproof.builds import archives as release
from pinproof.builds import conda, download
from pinproof.builds.pins import parse_pin
from pinproof.commands.bisect import candidates
from pinproof.config.known_failures import load_known_failures
from pinproof.errors import BadInput, CannotVerify
from pinproof.servers.faults.transport import cut_off, send_raw
from pinproof.servers.relay import Response
from pinproof.system.cache import cache_root
from support import git, pinproof

MACHINE = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
SOURCE, BINARIES = (
    "/archive/refs/tags/b11541.tar.gz",
    f"/releases/download/b11541/llama-b11541-bin-ubuntu-{MACHINE}.tar.gz",
)
CUDA = f"/releases/download/b11541/llama-b11541-bin-ubuntu-cuda-12.8-{MACHINE}.tar.gz"
CUDART = CUDA.replace("/llama-", "/cudart-llama-")
PIN, RELEASE = parse_pin("b11541"), parse_pin(" Release: b11541")


def archive(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.fixture
def files(serve, own_cache, monkeypatch):
    served = {
        SOURCE: archive({"tree/CMakeLists.txt": b"", "tree/include/llama.h": b"header"}),
        BINARIES: archive({"b/llama-server": b"#!/bin/sh\necho served", "b/libllama.so": b""}),
    }

    def behaviour(request):
        found = served.get(request.path)
        return found(request) if callable(found) else Response({}, found or b"", 200 if found else 404)

    monkeypatch.setenv("PINPROOF_RELEASES_URL", serve(behaviour))
    monkeypatch.setattr(conda, "published_builds", lambda device: [5649, 8606, 8646, 9222])
    monkeypatch.setattr(download, "PAUSES", (0, 0, 0))
    return served


@pytest.fixture
def compiled(monkeypatch):
    """The trees that were handed to the compiler."""
    trees = []

    def build_tree(pin, tree, device, origin):
        trees.append(tree)
        return release.prefix_build(pin, tree, "", "", origin)

    monkeypatch.setattr("pinproof.builds.trees.build_tree", build_tree)
    return trees


@pytest.fixture
def gpu(files, tmp_path, monkeypatch):
    """`gpu(driver, kind)` makes this a machine with that GPU and a new glibc, and gives upstream CUDA archives."""
    files |= {CUDA: files[BINARIES], CUDART: archive({"libcudart.so.12": b"one"})}
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.39"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install_driver(driver, kind):
        script = f'#!/bin/sh\ncase "$1" in *driver_version) echo {driver};; *) echo {kind};; esac\n'
        (tmp_path / "nvidia-smi").write_text(script)
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install_driver


def test_tag_resolves_and_is_then_cached(files):
    build = PIN.install()
    assert subprocess.check_output([build.server]) == b"served\n"
    assert (build.identity, build.has_c_api) == ("11541", True)
    files.clear()
    assert PIN.install() == build


def test_pinned_checksum_is_enforced(files):
    with pytest.raises(CannotVerify, match="is pinned"):
        replace(PIN, sha256="0" * 64).install()


@pytest.mark.parametrize("fault", ["cut", "short", "corrupt", "escaping"])
def test_bad_download_is_refused_and_the_next_try_works(files, fault, own_cache):
    whole = files[BINARIES]
    files[BINARIES] = {
        "cut": cut_off(whole, len(whole) // 2),
        "short": whole[:-6],
        "corrupt": whole[:-8] + b"\0\0\0\0" + whole[-4:],
        "escaping": archive({"../outside": b"x"}),
    }[fault]
    with pytest.raises(CannotVerify, match=r"failed|damaged"):
        PIN.install()
    assert not (own_cache / "outside").exists()
    files[BINARIES] = whole
    assert PIN.install().server.is_file()


def test_unknown_build_lists_the_nearest(files):
    with pytest.raises(BadInput, match="nearest builds are 8606, 8646, 9222"):
        parse_pin("9000").install()


@pytest.mark.parametrize("fault", [429, 502, "cut"])
def test_passing_fault_is_tried_again(files, fault):
    whole = files[BINARIES]
    bad = cut_off(whole, 30) if fault == "cut" else lambda request: Response({"Retry-After": "0"}, b"busy", fault)
    answers = iter([bad, bad, lambda request: Response({}, whole)])
    files[BINARIES] = lambda request: next(answers)(request)

    assert subprocess.check_output([PIN.install().server]) == b"served\n"


def test_cut_download_goes_on_where_it_ended(files):
    whole, ranges = files[BINARIES], []

    def answer(request):
        ranges.append(request.headers.get("Range"))
        head = f'HTTP/1.1 200 OK\r\nETag: "v"\r\nContent-Length: {len(whole)}\r\n\r\n'.encode()
        return Response({}, whole[40:], 206) if ranges[-1] else send_raw(head + whole[:40])(request)

    files[BINARIES] = answer

    assert PIN.install().server.is_file()
    assert ranges == [None, "bytes=40-"]


def test_refusal_is_neither_tried_again_nor_taken_for_absence(files, compiled):
    asked = []
    files[BINARIES] = lambda request: asked.append(request) or Response({}, b"", 403)

    with pytest.raises(CannotVerify, match="HTTP 403"):
        PIN.install()
    assert (len(asked), compiled) == (1, [])


def test_archive_that_comes_after_its_tag_is_found_later(files, compiled, monkeypatch):
    late = files.pop(BINARIES)
    early = PIN.install()
    files[BINARIES] = late
    assert "source" in early.origin and PIN.install() == early

    monkeypatch.setattr(release, "ASK_AGAIN_SECONDS", 0)

    assert PIN.install().origin.endswith(BINARIES.rpartition("/")[2])
    assert replace(PIN, sha256=early.checksum).install().origin == early.origin


def test_tag_that_was_compiled_needs_no_network(files, compiled, monkeypatch):
    del files[BINARIES]
    first = PIN.install()

    def unreachable(url, target):
        raise download.Unreachable(f"{url} cannot be reached")

    monkeypatch.setattr(release, "ASK_AGAIN_SECONDS", 0)
    monkeypatch.setattr(release, "download", unreachable)

    assert PIN.install() == first


def test_release_pin_is_the_archive_and_leaves_the_number_to_conda(files, monkeypatch):
    monkeypatch.setattr(conda, "published_builds", lambda device: [11541])

    build = RELEASE.install()

    assert (build.identity, build.has_c_api) == ("release:11541", True)
    assert subprocess.check_output([build.server]) == b"served\n"
    assert PIN.is_from_conda("cpu")


def test_release_pin_is_never_compiled(files, compiled):
    late = files.pop(BINARIES)
    with pytest.raises(CannotVerify, match="no cpu archive, or none yet"):
        RELEASE.install()
    files[BINARIES] = late

    assert RELEASE.install().server.is_file()
    assert not compiled


def test_failure_listed_for_the_archive_is_not_the_packages():
    Path("k.toml").write_text('[[failure]]\nchecks = "c"\nbuilds = "release:b9222"\nreason = "r"')
    (entry,) = load_known_failures(Path("k.toml"))

    assert entry.is_for("release:9222", "cpu") and not entry.is_for("9222", "cpu")


def test_release_pins_move_among_upstreams_tags(monkeypatch, tmp_path):
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "one")
    for tag in ("b7", "b10", "b8", "b12"):
        git("tag", tag)
    monkeypatch.setenv("PINPROOF_RELEASES_URL", str(tmp_path))
    Path("pins.toml").write_text('llama = "release:12"')

    visited = candidates(parse_pin("release:7"), parse_pin("release:11"))

    assert list(map(str, visited)) == ["release:7", "release:8", "release:10", "release:11"]
    assert "no published build is newer than release:12" in pinproof("bump", status=3)


@pytest.mark.parametrize(
    ("driver", "kind", "fits"), [("550.54", "9.0", False), ("570.86", "9.0", True), ("550.54", "8.9", True)]
)
def test_cuda_archive_needs_a_driver_that_compiles_its_ptx(gpu, compiled, driver, kind, fits):
    gpu(driver, kind)

    assert ("cuda-12.8" in PIN.install("cuda").origin) == fits == (not compiled)
    if not fits:
        with pytest.raises(CannotVerify, match="need driver 570 on this GPU, and this is 550"):
            RELEASE.install("cuda")


def test_checksum_covers_the_cuda_runtime(gpu, files, monkeypatch, tmp_path):
    gpu("580.1", "9.0")
    first = PIN.install("cuda")
    files[CUDART] = archive({"libcudart.so.12": b"another"})
    monkeypatch.setenv("PINPROOF_CACHE", str(tmp_path / "elsewhere"))

    with pytest.raises(CannotVerify, match="is pinned"):
        replace(PIN, sha256=first.checksum).install("cuda")


def test_doctor_says_where_a_release_pin_comes_from(files):
    Path("pins.toml").write_text('llama = "release:11541"')
    assert "will come from upstream's releases" in pinproof("doctor", "--runtime=process")
    RELEASE.install()
    assert "upstream's releases" not in pinproof("doctor", "--runtime=process")


def test_commit_is_packed_as_its_source_and_needs_no_network_after_that(files, compiled):
    pin, address = parse_pin("abc1234"), "/archive/abc1234.tar.gz"
    files[address] = files[SOURCE]

    (source,) = pin.freight("cuda", source_only=True).sources
    del files[address]
    pin.install("cuda")

    assert [tree.is_relative_to(cache_root() / source) for tree in compiled] == [True]


def test_commit_with_a_number_is_packed_under_that_number(files, monkeypatch):
    monkeypatch.setattr("pinproof.builds.tags.build_at", lambda commit: 11541)

    freight = parse_pin("abc1234").freight("cuda", source_only=True)

    assert (freight.pin, freight.sources) == (PIN, (PIN.source_name,))
