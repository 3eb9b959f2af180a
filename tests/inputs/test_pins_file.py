from pathlib import Path

import pytest

from pinproof.builds.pins import parse_pin
from pinproof.config.pins_file import load_pins
from pinproof.errors import BadInput
from support import pinproof

CLEAN = 'format = 1\nllama = "9222"\nik = "crate:0.1.1"\nmodel = "mod\u00e8les/a b.gguf"\n[cuda]\nllama = "b11541"\n'
SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf16": CLEAN.encode("utf-16"),
    "utf16_be_without_bom": CLEAN.encode("utf-16-be"),
    "blank_lines": CLEAN.replace("\n", "\n\n \n").encode(),
    "no_last_newline": CLEAN.rstrip().encode(),
    "bare_number": CLEAN.replace('"9222"', "9222").encode(),
    "capital_b": CLEAN.replace('"9222"', '"B9222"').encode(),
}


def read(content, device="cpu"):
    Path("pins.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_pins(Path("pins.toml").absolute(), device)


@pytest.mark.parametrize("how", SAVED_AS)
def test_file_reads_the_same_however_it_was_saved(how):
    assert read(SAVED_AS[how]) == read(CLEAN)
    assert read(CLEAN).pins["llama"] == parse_pin("9222")


def test_cuda_table_overrides_only_on_cuda():
    assert {name: str(pin) for name, pin in read(CLEAN, "cuda").pins.items()} == {"llama": "11541", "ik": "crate:0.1.1"}


def test_paths_start_from_the_file_or_from_home(tmp_path):
    pins = read('llama = "bin:~/x y/llama-server"\ntraces = "t"')
    assert pins.pins["llama"].value == str(Path.home() / "x y/llama-server")
    assert pins.settings["traces"] == str(tmp_path / "t")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('\nlama = "9222"', r"pins.toml:2: unknown key 'lama'; did you mean 'llama'"),
        ("llama = b9222", r"pins.toml:1: not valid TOML"),
        ('llama = "crate:0.1.1"', r"pins.toml:1: bad pin crate:0.1.1 for llama"),
        ('llama = 1\n[cuda]\nllama = "soon"', r"pins.toml:3: bad pin 'soon'"),
        ('llama = {pin = 1, sha256 = "ab"}', "64 hexadecimal"),
        ("format = 2", "upgrade"),
        (b'llama = "\xe9"', "pins.toml:1: this is not UTF-8"),
        ("llama = " + "[" * 5000, "nested too deeply|not valid TOML"),
        ("#" * (5 << 20), "over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistake_is_named_with_its_line(content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "latest",
        "crate:1",
        "url:ftp://x",
        "url:http://me:pw@x",
        "http://x",
        "bin:",
        "pypi:numpy==2",
        "pypi:llama-cpp-python>=0.3",
    ],
)
def test_bad_pin_is_refused(text):
    with pytest.raises(BadInput, match="bad pin"):
        parse_pin(text)


def test_init_writes_a_file_that_reads_and_never_overwrites():
    pinproof("init")
    written = Path("pins.toml").read_text()
    assert set(load_pins(Path("pins.toml")).pins) == {"llama", "ik"}
    assert "exists already" in pinproof("init", status=2)
    assert Path("pins.toml").read_text() == written
