# ruff: noqa: E501 - the files are as people write them
"""A pin is found where it lives, and moved there."""

import json
from pathlib import Path

import pytest

from pinproof.builds import registry
from pinproof.builds.pins import parse_pin
from pinproof.commands.runs.candidates import in_turn
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.editing import apply, edits_for
from pinproof.config.repository.pins import sites_of
from pinproof.errors import BadInput
from support import commit, git, pinproof, write

IMAGE = "ghcr.io/ggml-org/llama.cpp"
CLONE = "https://github.com/ggml-org/llama.cpp"
# N stands for the build number.
PLACES = {
    "LLAMA_CPP_VERSION": "b{N}\n",
    "third_party/llama.cpp.version": "b{N}",
    "CMakeLists.txt": "FetchContent_Declare(json\n GIT_REPOSITORY https://github.com/n/json\n GIT_TAG v3.11.3)\n"
    f"FetchContent_Declare(engine\n  GIT_REPOSITORY {CLONE}.git\n  GIT_TAG b{{N}}\n)\n",
    "cmake/deps.cmake": 'set(LLAMA_CPP_TAG "b{N}")\n',
    "Makefile": "LLAMA_VERSION ?= b{N}\nall:\n\techo é\n",
    "Dockerfile": f"ARG TAG=b{{N}}\nFROM {IMAGE}:server-cuda-${{TAG}}\n",
    "build.Dockerfile": f"FROM ubuntu\nARG REF=b{{N}}\nRUN git clone --depth 1 --branch $REF {CLONE}\n",
    "scripts/get.sh": f"V=b{{N}}\ncurl -LO {CLONE}/releases/download/$V/llama-$V-bin-ubuntu-x64.tar.gz\n",
    "scripts/clone.sh": f"git clone {CLONE}\ncd llama.cpp\ngit checkout b{{N}}\n",
    "versions.json": '{"whispercpp": {"cpu": "v1.8.4"},\n\t"llamacpp": {"cpu": "b{N}", "vulkan": "b{N}"}}',
    "package.json": '{"name": "é", "llamaCppVersion": "b{N}"}',
    "src/engine.go": 'const llamaCppVersion = "b{N}" // was b1234\n',
    "default.nix": 'version = "{N}";\nsrc = fetchFromGitHub {\n owner = "ggml-org";\n repo = "llama.cpp";\n'
    ' tag = "b${version}";\n};\n',
    "deploy/values.yaml": f"image:\n  repository: {IMAGE}\n  tag: 'server-b{{N}}'\n",
    "kustomization.yaml": f"images:\n  - name: {IMAGE}\n    newTag: server-vulkan-b{{N}}\n",
    ".github/workflows/b.yml": "steps:\n- uses: actions/checkout@v5\n  with:\n    repository: ggml-org/llama.cpp\n    ref: b{N}\n",
    "tools.env": "# renovate: datasource=github-releases depName=ggml-org/llama.cpp\nENGINE_VERSION=b{N}\n",
    "environment.yml": "dependencies:\n  - llama.cpp={N}\n",
    "Package.swift": f'url: "{CLONE}/releases/download/b{{N}}/llama-b{{N}}-xcframework.zip"\n',
}
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def at(name, number, save=str.encode):
    return {name: save(PLACES[name].replace("{N}", str(number)))}


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize("name", PLACES)
def test_pin_is_found_and_moved_in_place(change, monkeypatch, name, save):
    monkeypatch.setattr(registry, "digest_of", lambda reference: "sha256:" + "0" * 64)
    found = change(at(name, 8646, SAVED_AS[save]), at(name, 9222, SAVED_AS[save]), deployment=["none"])

    assert (found.old.pins["llama"].number, found.new.pins["llama"].number) == (8646, 9222)
    assert found.new.sources[0].startswith(f"{name}:")

    apply(edits_for(sites_of(Checkout.around(Path())), parse_pin("12359")), Path())
    assert {name: Path(name).read_bytes()} == at(name, 12359, SAVED_AS[save])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "numpy==2.1.0\nllama_cpp_python[server] == {V}\n"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nllama-cpp-python = { version = "{V}" }\n'),
        ("uv.lock", '[[package]]\nname = "llama-cpp-python"\nversion = "{V}"\n'),
        ("Pipfile.lock", '{"default": {"llama-cpp-python": {"hashes": [], "version": "=={V}"}}}'),
    ],
)
def test_python_package_is_a_pin(change, name, text):
    found = change({name: text.replace("{V}", "0.3.35")}, {name: text.replace("{V}", "0.3.38")})

    assert [str(side.pins["llama"])[-6:] for side in (found.old, found.new)] == ["0.3.35", "0.3.38"]


def test_variable_of_an_image_is_followed_to_its_file(change):
    compose = {"compose.yaml": f"services:\n  a:\n    image: {IMAGE}:server-${{TAG:-b1000}}\n"}

    found = change(compose | {".env": "TAG=b8646\n"}, {".env": "TAG=b9222\n"})

    assert str(found.new.pins["llama"]) == f"image:{IMAGE}:server-b9222" and found.new.sources[0].startswith(".env:1")


def test_submodule_gives_its_commits(change):
    commit({".gitmodules": f'[submodule "x"]\npath = vendor/engine\nurl = {CLONE}.git\n'})
    for letter in "ab":
        git("update-index", "--add", "--cacheinfo", f"160000,{letter * 40},vendor/engine")
        git("commit", "-m", "Move")

    assert pinproof("diff", "--base", "HEAD~1", "--list").startswith(f"OLD {'a' * 40}\nNEW {'b' * 40}\n")


@pytest.mark.parametrize(
    "other",
    [
        {"README.md": "Now on llama.cpp b9222."},
        {"tests/test_x.py": 'LLAMA_CPP_VERSION = "b9222"'},
        {"src/a.c": f"// {CLONE}/blob/{'c' * 40}/x.cpp, since llama.cpp b9222"},
        {"Makefile": "OLLAMA_VERSION=v0.9.0\nLLAMA_SWAP_VERSION=v1.2.3\n"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_other_edits_give_nothing_to_compare(other):
    commit(at("LLAMA_CPP_VERSION", 8646))
    write(other)

    said = pinproof("diff", "--base", "main", "--json", "d.json")

    assert said.startswith("nothing to compare") and "SAFE" not in said
    assert json.loads(Path("d.json").read_text())["regressed"] == []


def test_pin_of_a_test_does_not_count_beside_the_pins_file(change):
    assert change({"pins.toml": 'llama = "8646"'}, {"tests/test_x.py": 'LLAMA_CPP_VERSION = "b9222"'}) is None


def test_no_pin_at_all_is_bad_input():
    commit({"a.txt": "llama"})

    assert 'llama = "BUILD"' in pinproof("diff", "--base", "main", status=2)


def test_pins_that_move_apart_are_settled_by_the_line_that_is_shown(change):
    text = '{"llamacpp": {"cuda": "b%d", "cpu": "b%d"}}'
    with pytest.raises(BadInput) as refusal:
        change({"v.json": text % (7000, 8646)}, {"v.json": text % (7100, 9222)})

    write({"pins.toml": str(refusal.value).splitlines()[-1].strip()})

    assert pinproof("diff", "--base", "main", "--list").startswith("OLD 8646\nNEW 9222\n")


def test_wrapper_is_never_taken_for_no_change(change):
    with pytest.raises(BadInput, match=r"Cargo.toml:1: llama-cpp-2 0.1.9 does not say which"):
        change({"Cargo.toml": 'llama-cpp-2 = "0.1.8"'}, {"Cargo.toml": 'llama-cpp-2 = "0.1.9"'})


def test_pins_file_does_not_hide_a_pin_that_moves_elsewhere(change):
    found = change(at("Makefile", 8646) | {"pins.toml": 'llama = "8646"'}, at("Makefile", 9222))

    assert found.new.pins["llama"].number == 9222


def test_patches_are_named(change):
    found = change(at("Makefile", 8646) | {"p/1.patch": "+++ b/src/llama-kv.cpp\n"}, at("Makefile", 9222))

    assert "your patches, which were not applied: p/1.patch" in found.new.left_out


def test_digest_moves_with_its_tag(monkeypatch):
    monkeypatch.setattr(registry, "digest_of", {f"{IMAGE}:server-b9222": "sha256:" + "2" * 64}.get)
    commit({"a.yaml": f"image: {IMAGE}:server-b8646@sha256:{'1' * 64} # ours\n"})

    apply(edits_for(sites_of(Checkout.around(Path())), parse_pin("9222")), Path())

    assert Path("a.yaml").read_text() == f"image: {IMAGE}:server-b9222@sha256:{'2' * 64} # ours\n"


@pytest.mark.parametrize(
    ("stable", "last_safe", "first"), [([600, 300], 700, [600]), ([600, 300], 100, [600, 300, 700]), ([], 500, [700])]
)
def test_bump_tries_a_few_builds_and_stable_ones_first(stable, last_safe, first):
    tried = list(in_turn(stable, list(range(1, 701)), 6, lambda build: build <= last_safe))

    assert tried[: len(first)] == first and len(tried) <= 6
    assert last_safe / 2 < max(build for build in tried if build <= last_safe)
