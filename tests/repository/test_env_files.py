# ruff: noqa: E501 - the files are as people write them
"""Each variable of a deployment's files is used, refused or named."""

import pytest

from pinproof.config.repository.env_files import with_examples
from pinproof.errors import CannotVerify
from support import commit, pinproof, write

COMPOSE = "services:\n  chat:\n    image: ghcr.io/ggml-org/llama.cpp:server-b8646\n    command: -m probe:attention\n"
FILLED = COMPOSE.replace("attention", "attention ${MORE:-}")
PIN, BUMP = {"LLAMA_CPP_VERSION": "b8646"}, {"compose.yaml": FILLED.replace("8646", "9222")}
USERS = {
    "compose": {"compose.yaml": COMPOSE + "    env_file: llm.env\n"},
    "docker": {"run.sh": "docker run --env-file llm.env ghcr.io/ggml-org/llama.cpp:server-b8646 -m probe:attention"},
    "systemd": PIN | {"a.service": "[Service]\nEnvironmentFile=/etc/a/llm.env\nExecStart=llama-server -m probe:attention"},
}  # fmt: skip


@pytest.mark.parametrize("ending", ["example", "sample", "template", "dist"])
@pytest.mark.parametrize("kind", USERS)
def test_example_stands_in_for_a_file_that_is_not_there(change, kind, ending):
    name = f"llm.env.{ending}"

    found = change(USERS[kind] | {name: "LLAMA_ARG_THREADS=1"}, {name: "LLAMA_ARG_THREADS=2"})

    assert [side.deployed[0].variables["LLAMA_ARG_THREADS"] for side in (found.old, found.new)] == ["1", "2"]
    assert f"values other than those in {name}" in found.new.left_out


SCRIPT = "docker run ghcr.io/ggml-org/llama.cpp:server-b8646 -m probe:attention ${MORE:-}"


@pytest.mark.parametrize("name", [*with_examples(".env")[1::3], "env.example", "example.env"])
@pytest.mark.parametrize(
    "files", [{"compose.yaml": FILLED}, {"run.sh": f". ./.env\n{SCRIPT}"}], ids=["compose", "script"]
)
def test_example_is_known_by_each_of_its_names(change, files, name):
    found = change(files | {name: "MORE='-t 1'"}, {name: "MORE='-t 2'"}).new

    assert found.deployed[0].flags == ("-t", "2") and f"values other than those in {name}" in found.left_out


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"compose.yaml": FILLED}, ".env.production.example"),
        ({"docker/compose.yaml": FILLED}, ".env.example"),
        ({"compose.yaml": FILLED, ".gitignore": ".env", ".env": "A=1"}, ".env.example"),
        ({"run.sh": f"export $(xargs < .env)\n{SCRIPT}"}, ".env"),
        ({"run.sh": f"export $(xargs < .env)\n{SCRIPT}"}, "env.sample"),
    ],
)
def test_change_of_a_file_that_is_not_used_is_refused(change, files, name):
    with pytest.raises(CannotVerify, match=f"{name} sets MORE"):
        change(files | {name: "MORE=1"}, {name: "MORE=2"})


def test_default_that_an_example_overrides_is_named():
    commit({"compose.yaml": FILLED, ".env.example": "MORE=-t 1"})
    write({"compose.yaml": FILLED.replace(":-", ":-bad")})

    assert "not covered: values other than those in .env.example" in pinproof("diff", "--base", "main")


def test_docker_keeps_the_quotes_of_a_value(change):
    found = change(
        USERS["docker"] | {"llm.env": "LLAMA_ARG_THREADS=1"}, {"llm.env": '# Ours\n\n LLAMA_ARG_THREADS="1"'}
    )

    assert found.new.deployed[0].variables == {"LLAMA_ARG_THREADS": '"1"'}


def test_element_of_an_array_is_no_program(change):
    files = {"compose.yaml": COMPOSE + "    entrypoint: /go.sh\n    volumes: [./go.sh:/go.sh]\n"}

    found = change(files | {"go.sh": "llama-server"}, {"go.sh": 'seen[$KEY]=1\nllama-server "$@" -t 2'})

    assert found.new.deployed[0].flags == ("-t", "2")


def test_real_file_outranks_its_example(change):
    files = {"compose.yaml": FILLED, ".env": "MORE=-t 1", ".env.example": "MORE=-t 2"}

    found = change(files, BUMP).new

    assert found.deployed[0].flags == ("-t", "1") and ".env" not in str(found.left_out)


@pytest.mark.parametrize(
    "files",
    [
        {"compose.yaml": COMPOSE.replace("b8646", "${TAG}")},
        {
            "compose.yaml": "services:\n  chat:\n    build:\n      args:\n        V: ${TAG}\n    command: -m probe:attention\n",
            "Dockerfile": "ARG V=b7327\nFROM ghcr.io/ggml-org/llama.cpp:server-${V}\n",
        },
    ],
    ids=["image", "build"],
)
def test_pin_may_stand_in_an_example(change, files):
    found = change(files | {".env.example": "TAG=b8646\n"}, {".env.example": "TAG=b9222\n"})

    assert [side.pins["llama"].number for side in (found.old, found.new)] == [8646, 9222]


def test_other_file_that_sets_a_variable_is_named(change):
    files = {"compose.yaml": FILLED, ".env.production": "MORE=-t 2", "web.env": "COLOUR=red"}

    named = [each for each in change(files, BUMP).new.left_out if "env" in each]

    assert named == [".env.production, which sets MORE and was not used"]


@pytest.mark.parametrize(
    "text", ["MORE: -t 2", "MORE:-t 2", "A=1\n\nexport MORE : '-t 2' # ours\n", 'N: 2\nMORE="-t ${N}"']
)
def test_compose_takes_a_colon_for_the_equals_sign(change, text):
    assert change({"compose.yaml": FILLED, ".env": text}, BUMP).new.deployed[0].flags == ("-t", "2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('MORE="-t 2', "MORE"),
        ('MORE="-t" 2', "MORE"),
        ('A="a"b\nMORE=${A}', "MORE"),
        ("MORE=-t 2\n\n  -c 512", ".env:3"),
    ],
)
def test_statement_that_cannot_be_read_is_not_dropped(change, text, cause):
    with pytest.raises(CannotVerify, match=cause):
        change(PIN | {"compose.yaml": FILLED, ".env": ""}, {".env": text})


@pytest.mark.parametrize(
    ("before", "after"),
    [({"compose.yaml": COMPOSE}, USERS["compose"]), (USERS["compose"] | {"llm.env": "A=1"}, {"llm.env": None})],
    ids=["added", "deleted"],
)
def test_branch_that_needs_a_file_which_is_not_there_is_refused(change, before, after):
    with pytest.raises(CannotVerify, match=r"(?s)its env_file llm.env.*ignore_unread = ..compose.yaml"):
        change(before, after)
