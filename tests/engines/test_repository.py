"""`diff --base` and `bump` in a repository that has never heard of pinproof."""

import shutil
from pathlib import Path

import pytest

from pinproof.models.own import own_model
from support import PROCESS, commit, load, pinproof, write

COMPOSE = """x-llama: &llama
  image: ghcr.io/ggml-org/llama.cpp:server-cuda-b8646
  volumes: [./models:/models:ro]
services:
  chat:
    <<: *llama
    command: [-m, /models/chat.gguf, -c, 1024, -ot, ffn_.*=CUDA0]
    environment:
      LLAMA_ARG_DRAFT_MAX: 8
  embed:
    <<: *llama
    command: -m /models/embed.gguf --embeddings --pooling mean
"""
MENDED = COMPOSE.replace("LLAMA_ARG_DRAFT_MAX: 8", "LLAMA_ARG_SPEC_DRAFT_N_MAX: 8")
LINES = ["--only", "deployment", *PROCESS, "--json", "../d.json"]


@pytest.fixture(autouse=True)
def repository(monkeypatch):
    Path("repository/models").mkdir(parents=True)
    monkeypatch.chdir("repository")
    for name, probe in (("chat", "attention"), ("embed", "encoder")):
        shutil.copy(own_model(f"probe:{probe}").path, f"models/{name}.gguf")
    write({".gitignore": "models\n.pinproof\n"})


def test_bump_of_an_image_is_red_until_its_line_is_mended():
    commit({"compose.yaml": COMPOSE})
    write({"compose.yaml": COMPOSE.replace("b8646", "b9222")})

    said = pinproof("diff", "--base", "main", "-k", "test_line_starts", *PROCESS, status=1)

    assert "compose.yaml:2 pins" in said and "your image's CUDA kernels" in said and "draft" in said.lower()

    write({"compose.yaml": MENDED.replace("b8646", "b9222")})
    pinproof("diff", "--base", "main", *LINES)
    assert {each.get("line") for each in load("../d.json")["new"]["checks"]} >= {"chat", "embed"}


@pytest.mark.parametrize("name", ["chat", "embed"])
def test_fault_in_one_model_alone_is_red(wrapped, name):
    write({"compose.yaml": MENDED})
    shutil.copy(own_model("probe:attention").path, "models/embed.gguf")
    words = ["diff", 9222, wrapped("other-rope"), "--deployment", "compose.yaml", "-k", "test_line_gives", *PROCESS]

    pinproof(*words, "--json", "../d.json", status=1, ONLY_ON=f"{name}.gguf")

    assert [each["line"] for each in load("../d.json")["regressed"]] == [name]


def test_bump_edits_the_pin_where_it_lives():
    commit({"versions.mk": "# The engine.\r\nLLAMA_CPP_VERSION = b8646  # ours\r\n"})

    said = pinproof("bump", "--to", 9222, "-k", "test_cache_prompt_false_reuses_nothing and attention", *PROCESS)

    assert "moved llama from 8646 to 9222 in versions.mk:2" in said
    assert Path("versions.mk").read_bytes() == b"# The engine.\r\nLLAMA_CPP_VERSION = b9222  # ours\r\n"
