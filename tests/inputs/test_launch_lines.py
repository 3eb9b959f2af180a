"""A launch line is taken as people have it."""

import re
from pathlib import Path

import pytest

from pinproof.builds.devices import CPU, CUDA
from pinproof.config.line import read_line, with_other_parts
from pinproof.config.pins_file import load_pins
from pinproof.errors import BadInput
from support import pinproof

FLAGS = ("-np", "4", "--alias", "my model")
TYPED = "-np 4 --alias 'my model'"


@pytest.mark.parametrize(
    "text",
    [
        TYPED,
        f"llama-server {TYPED} &",
        f"./build/bin/llama-server {TYPED} > server.log 2>&1 &",
        f"nohup nice -n 5 /opt/llama/llama-server {TYPED} 2>&1 | tee -a log",
        'exec llama-server \\\r\n  -np 4 \\ \r\n  --alias "my model"\r\n',
        "llama-server\n  -np 4\n  --alias my\\ model  # ours",
        '\ufeff#!/bin/sh\nset -e\nN=4\nllama-server -np $N --alias "${NO_SUCH_NAME:-my model}" --port $NO_PORT',
        f"llama-server --host 0.0.0.0 --port 80 {TYPED} --log-file x.log &> /dev/null",
    ],
)
def test_line_reads_the_same_however_it_is_typed(text):
    assert read_line(text).flags == FLAGS


def test_variables_are_kept_but_for_those_that_the_harness_owns():
    line = read_line("export LLAMA_ARG_CTX_SIZE=512\nLLAMA_ARG_PORT=1 HF_TOKEN=secret GGML_X='a b' llama-server -np 2")

    assert line.variables == {"LLAMA_ARG_CTX_SIZE": "512", "GGML_X": "a b"}
    assert line.replaced == ("LLAMA_ARG_PORT", "HF_TOKEN") and read_line(line.text()) == line
    assert read_line("LLAMA_ARG_DRAFT_MAX=8").variables == {"LLAMA_ARG_DRAFT_MAX": "8"}


def test_every_file_that_it_names_is_found(tmp_path):
    names = ["t.jinja", "g", "a.gguf", "b.gguf", "p.gguf", "d-00001-of-00002.gguf", "d-00002-of-00002.gguf", "chatml"]
    (tmp_path / "srv").mkdir()
    for name in names:
        (tmp_path / "srv" / name).touch()

    line = read_line(
        "cd srv && LLAMA_ARG_CHAT_TEMPLATE_FILE=t.jinja llama-server -m m.gguf --grammar-file g --alias chatml "
        "--lora-scaled a.gguf:0.5,b.gguf:1 --mmproj p.gguf -md d-00001-of-00002.gguf"
    )

    assert [part.name for path in line.files for part in with_other_parts(path)] == names[:-1]
    assert f"{tmp_path}/srv/a.gguf:0.5,{tmp_path}/srv/b.gguf:1" in line.flags and line.model == f"{tmp_path}/srv/m.gguf"
    assert not line.model_is_here and read_line(line.text(tmp_path / "traces"), tmp_path / "traces").flags == line.flags


def test_key_is_kept_for_the_server_and_out_of_the_text():
    for text in ("--api-key s3cret -np 2", "LLAMA_API_KEY=s3cret llama-server -np 2"):
        line = read_line(text)

        assert line.api_key == "s3cret" and "s3cret" not in line.text() + repr(line)


def test_what_the_build_would_refuse_is_not_replaced_out_of_sight():
    assert read_line("--port abc --port=80 --api-key=s3cret").flags == (
        "--port",
        "abc",
        "--port=80",
        "--api-key=redacted",
    )


def test_placement_is_replaced_on_the_cpu_alone():
    line = read_line("-ngl 99 --device CUDA0 --seed -1")

    assert (line.on(CPU).flags, line.on(CPU).replaced) == (("-ngl", "99", "--seed", "-1"), ("--device", "-ngl"))
    assert line.on(CUDA) == line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-np '4", "no closing quotation"),
        ("-c $NO_SUCH_SIZE", r"\$NO_SUCH_SIZE has no value"),
        ("-t $(nproc)", "has no value"),
        ("llama-server \u2013np 4", "typographic"),
        ("docker run -p 80:80 image -np 4", "container's command"),
        ("llama-server -np 1 & llama-server -np 2", "2 commands"),
        ("start", "holds no flag"),
    ],
)
def test_line_that_cannot_be_taken_is_refused(text, message):
    with pytest.raises(BadInput, match=message):
        read_line(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('relies_on = ["cahce"]', "pins.toml:1: relies_on.*did you mean 'cache'"),
        ("relies_on = []", "not empty"),
        ('families = "qwen3moo"', "did you mean 'qwen3moe'"),
        ('[cuda]\nchecks = "x"', "move checks above it"),
    ],
)
def test_mistake_in_a_key_is_named(line, message):
    Path("pins.toml").write_text(line)
    with pytest.raises(BadInput, match=message):
        load_pins(Path("pins.toml"))


def test_init_suggests_what_a_line_relies_on():
    name = pinproof("model", "hybrid").strip()

    pinproof("init", "--server-args", f"llama-server -m {name} --spec-type draft-mtp --api-key s3cret")

    Path("pins.toml").write_text(re.sub("# (relies_on|families)", r"\1", Path("pins.toml").read_text()))
    pins = load_pins(Path("pins.toml").absolute())
    assert {"deployment", "cache", "mtp"} <= set(pins.lists["relies_on"]) and pins.lists["families"][0] == "qwen35"
    assert pins.settings["server_args"] == f'llama-server -m {name} --spec-type draft-mtp --api-key "$LLAMA_API_KEY"'
    assert list(pins.pins) == ["llama"]
