"""`pypi:` pins, on a source distribution of our own making."""

import io
import tarfile

import pytest

from pinproof.builds import trees
from pinproof.builds.pin import Build
from pinproof.builds.pins import parse_pin, pypi
from pinproof.errors import BadInput

NAME = "pypi:llama-cpp-python==0.3.38"


@pytest.fixture
def publish(monkeypatch, own_cache):
    """`publish(path)` makes each version an archive with that one file, and gives the list of the downloads."""

    def start(path):
        def download(version, folder):
            asked.append(version)
            with tarfile.open(folder / "x.tar.gz", "w:gz") as archive:
                archive.addfile(tarfile.TarInfo(path), io.BytesIO())
            return folder / "x.tar.gz"

        monkeypatch.setattr(pypi, "download_sdist", download)
        return asked

    asked = []
    return start


@pytest.mark.parametrize("text", [NAME, " PyPI: llama_cpp_python[server] == 0.3.38", "pypi:llama-cpp-python==v0.3.38"])
def test_requirement_is_read_as_people_write_it(text):
    assert str(parse_pin(text)) == NAME


@pytest.mark.parametrize(
    "text", ["0.3.38", "llama-cpp-python", "llama-cpp-python>=0.3", "other==1", "llama-cpp-python==1 -e ."]
)
def test_anything_but_one_version_of_that_package_is_refused(text):
    with pytest.raises(BadInput, match="write pypi:llama-cpp-python==VERSION"):
        parse_pin(f"pypi:{text}")


def test_vendored_tree_is_compiled_and_downloaded_once(publish, monkeypatch):
    asked, compiled = publish("x/vendor/llama.cpp/CMakeLists.txt"), []

    def build_tree(pin, tree, device, origin):
        compiled.append([each.name for each in tree.iterdir()])
        return Build(pin=pin, identity="src:0", checksum="0", origin=origin)

    monkeypatch.setattr(trees, "build_tree", build_tree)

    assert [parse_pin(NAME).fetch("cpu").identity for _ in range(2)] == [NAME] * 2
    assert (asked, compiled) == (["0.3.38"], [["CMakeLists.txt"]] * 2)


def test_release_with_no_tree_is_named(publish):
    publish("x/setup.py")

    with pytest.raises(BadInput, match=r"holds no llama\.cpp"):
        parse_pin(NAME).fetch("cpu")
