"""Upstream's release archives, from a local file server."""

import io
import platform
import subprocess
import tarfile
from dataclasses import replace

import pytest

from pinproof.errors import BadInput, CannotVerify
from pinproof.faults.transport import cut_off
from pinproof.pins import conda
from pinproof.pins.install import install
from pinproof.pins.pin import parse_pin
from pinproof.relay import Response

MACHINE = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
SOURCE, BINARIES = (
    "/archive/refs/tags/b11541.tar.gz",
    f"/releases/download/b11541/llama-b11541-bin-ubuntu-{MACHINE}.tar.gz",
)
PIN = parse_pin("b11541")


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
    return served


def test_tag_resolves_and_is_then_cached(files):
    build = install(PIN)
    assert subprocess.check_output([build.server]) == b"served\n"
    assert (build.identity, build.has_c_api) == ("11541", True)
    files.clear()
    assert install(PIN) == build


def test_pinned_checksum_is_enforced(files):
    with pytest.raises(CannotVerify, match="is pinned"):
        install(replace(PIN, sha256="0" * 64))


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
        install(PIN)
    assert not (own_cache / "outside").exists()
    files[BINARIES] = whole
    assert install(PIN).server.is_file()


def test_unknown_build_lists_the_nearest(files):
    with pytest.raises(BadInput, match="nearest builds are 8606, 8646, 9222"):
        install(parse_pin("9000"))
