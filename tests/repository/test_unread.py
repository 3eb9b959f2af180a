# ruff: noqa: E501 - the files are as people write them
"""A change that may reach llama-server and cannot be read never passes in silence, and one line settles it."""

import pytest

from pinproof.config.branch import Branch
from pinproof.config.options import Options
from pinproof.config.resolve import as_given
from pinproof.errors import CannotVerify
from support import commit, pinproof, write

IMAGE = "ghcr.io/ggml-org/llama.cpp:server-b8646"
PIN = {"LLAMA_CPP_VERSION": "b8646"}
COMPOSE = f"services:\n  chat:\n    image: {IMAGE}\n    command: -m /m/chat.gguf\n"
POD = f"kind: Pod\nmetadata: {{name: chat}}\nspec:\n  containers:\n  - image: {IMAGE}\n    args: [-m, a.gguf]\n    envFrom: [{{secretRef: {{name: keys}}}}]\n"
MAKEFILE = "SIZE ?= 64\n\nserve:\n\tllama-server -m $(MODEL) -c $(SIZE)\n\nlint:\n\t$(RUFF) check\n"
# @ stands for the value that a branch changes.
CHANGES = {
    "condition": {"my run.sh": 'if [ -n "$GPU" ]; then\n  llama-server -m a.gguf -c @\nfi\n'},
    "array": {"run.sh": 'ARGS=(-m a.gguf -c @)\nllama-server ${ARGS[*]}\n'},
    "program in a variable": {"run.sh": 'BIN=$(command -v llama-server)\n"$BIN" -t @\n'},
    "program from outside": {"run.sh": '"$ENGINE" --ctx-size @\n'},
    "second server of a script": {"run.sh": 'llama-server -m a.gguf &\nSIZE=@\n"$BIN" -m b.gguf -c $SIZE\n'},
    "unknown wrapper": {"run.sh": "ssh box llama-server -m a.gguf -c @\n"},
    "script with no ending": {"bin/serve": "#!/bin/sh\nllama-server -m $1 -c @\n"},
    "script of a service": {
        "compose.yaml": COMPOSE + "  b:\n    image: debian\n    command: sh /go.sh\n    volumes: [./go.sh:/go.sh]\n",
        "go.sh": '"$BIN" -m b.gguf -c @\n',
    },
    "condition in a sourced file": {"run.sh": ". ./size.sh\nllama-server -m a.gguf -c $SIZE\n", "size.sh": 'SIZE=1\nif [ "$A" ]; then\nSIZE=@\nelse\nSIZE=2\nfi\n'},
    "caller of a script": {"run.sh": 'llama-server -m a.gguf $*\n', "Procfile": "web: ./run.sh -t @\n"},
    "makefile": {"Makefile": MAKEFILE.replace("64", "@")},
    "variable of a makefile": {"Makefile": MAKEFILE, "config.mk": "SIZE = @\n"},
    "ansible": {"site.yml": f"- hosts: all\n  tasks:\n  - community.docker.docker_container:\n      image: {IMAGE}\n      command: -t @\n"},
    "ansible's variable": {
        "site.yml": '- hosts: all\n  tasks:\n  - shell: "/opt/llama-server -m a.gguf -c {{ engine_size }}"\n',
        "group_vars/all.yml": "engine_size: @\n",
    },
    "procfile": {"Procfile": "web: llama-server -t @ --port $PORT\n"},
    "supervisor": {"supervisord.conf": "[program:chat]\ncommand=/opt/llama-server -t @\n"},
    "batch": {"start.bat": '"%~dp0llama-server.exe" ^\r\n  -m a.gguf ^\r\n  -c @\r\n'},
    "python": {"app/engine.py": 'Popen(["llama-server", "--model", path, "--ctx-size", "@"])\n'},
    "image of another name": {"compose.yaml": COMPOSE + "  b:\n    image: mirror.example/ai/engine:7\n    command: -m /m/b.gguf -c @\n"},
    "helm's values": {
        "chart/templates/d.yaml": "kind: Pod\nspec:\n  containers:\n  - command: [llama-server]\n    args: {{ toYaml .Values.args }}\n",
        "chart/values.yaml": "args:\n- -t\n- '@'\n",
    },
    "encrypted secret": {"pod.yaml": POD, "keys.yaml": "kind: Secret\nmetadata: {name: keys}\nstringData:\n  LLAMA_ARG_CTX_SIZE: ENC[@]\nsops: {}\n"},
    "other file of variables": {"compose.yaml": COMPOSE.replace("chat.gguf", "chat.gguf -c ${SIZE:-1}"), ".env.production": "SIZE=@\n"},
}  # fmt: skip


def filled(files, value):
    return PIN | {name: text.replace("@", str(value)) for name, text in files.items()}


def again():
    return Branch("HEAD", Options(), as_given(Options(), {})).change()


@pytest.mark.parametrize("kind", CHANGES)
def test_change_is_refused_until_the_line_that_is_shown_leaves_it_out(change, kind):
    with pytest.raises(CannotVerify) as refusal:
        change(filled(CHANGES[kind], 512), filled(CHANGES[kind], 1024))

    write({"pins.toml": str(refusal.value).splitlines()[-1].strip()})

    assert again() is None


@pytest.mark.parametrize("kind", CHANGES)
def test_other_edits_give_nothing_to_compare(change, kind):
    files = filled(CHANGES[kind], 512)
    commented = {name: f"{text}\n# Ours.\n" for name, text in files.items()}
    others = {"app.py": "SIZE = 3\n", "tools.mk": "RUFF = ruff\n", "docs/run.sh": "llama-server -m x.gguf -c $(n)"}

    assert change(files, commented | others) is None


@pytest.mark.parametrize(
    "text",
    [
        "build:\n\tcmake --build build --target llama-server -j @\n\tmkdir -m 755 out\n\tcp build/bin/llama-server out\n",
        'URL = "http://llama-server:8080"\nparser.add_argument("--port", default=@)\n',
        "bench:\n\tllama-bench -m a.gguf -ngl @\n",
    ],
    ids=["build", "client", "bench"],
)
def test_file_that_starts_no_server_may_change(change, text):
    assert change(filled({"Makefile": text}, 1), filled({"Makefile": text}, 2)) is None


def test_program_that_only_speaks_of_the_server_may_change(change):
    files = {"client.py": 'HINT = "Start llama-server with --jinja."\nRETRIES = @\n'}

    assert change(filled(files, 1), filled(files, 2)) is None


def test_line_that_can_no_longer_be_read_is_refused(change):
    with pytest.raises(CannotVerify, match=r"run.sh"):
        change(PIN | {"run.sh": "llama-server -m a.gguf\n"}, {"run.sh": '"$ENGINE" $FLAGS\n'})


def test_ignored_file_still_has_its_readable_lines_judged(change):
    files = filled(CHANGES["image of another name"], 1) | {"pins.toml": 'ignore_unread = ["compose.yaml"]'}

    found = change(files, {"compose.yaml": files["compose.yaml"].replace(".gguf", ".gguf -t 2")})

    assert found.new.deployed[0].flags == ("-t", "2") and not found.gaps


def test_bump_names_a_launch_line_that_it_has_not_changed(change):
    found = change(
        {"Makefile": "LLAMA_VERSION = b8646\n" + MAKEFILE}, {"Makefile": "LLAMA_VERSION = b9222\n" + MAKEFILE}
    )

    assert not (found.gaps or found.new.gaps) and "Makefile seems to start llama-server" in found.new.left_out[0]


def test_bump_that_also_changes_such_a_line_is_not_green(change):
    found = change(
        PIN | {"Makefile": MAKEFILE}, {"LLAMA_CPP_VERSION": "b9222", "Makefile": MAKEFILE.replace("64", "1")}
    )

    assert 'ignore_unread = ["Makefile"]' in found.gaps[0]


def test_command_exits_3_and_then_names_what_is_left_out():
    commit(PIN | {"Makefile": MAKEFILE})
    write({"Makefile": MAKEFILE.replace("64", "1")})
    assert "Makefile seems to start" in pinproof("diff", "--base", "main", status=3)

    for line in ('ignore_unread = ["Make*"]', 'deployment = "none"'):
        write({"pins.toml": line})
        said = pinproof("diff", "--base", "main")
        assert said.startswith("nothing to compare") and "not covered" in said and "Makefile" in said


@pytest.mark.parametrize("key", ["enviroment", "Environment", "env-file", "commands", "volume", "imgae", "entry_point"])
def test_misspelt_key_of_a_service_is_refused(change, key):
    with pytest.raises(CannotVerify, match=f"compose has no key {key}"):
        change(PIN | {"compose.yaml": COMPOSE}, {"compose.yaml": f"{COMPOSE}    {key}: x\n"})


def test_other_keys_of_a_service_may_change(change):
    keys = ["volumes_from", "label_file", "blkio_config", "external_links", "extra_hosts", "x-environment", "expose"]

    assert (
        change({"compose.yaml": COMPOSE}, {"compose.yaml": COMPOSE + "".join(f"    {key}: x\n" for key in keys)})
        is None
    )


def test_line_that_is_gone_is_named():
    commit(PIN | {"compose.yaml": COMPOSE})
    write({"compose.yaml": COMPOSE + "    entrypoint: llama-cli\n"})

    assert "not covered: chat of compose.yaml:2, which no longer starts" in pinproof("diff", "--base", "main")


def test_our_own_reproduction_is_no_deployment(change):
    assert change(PIN, {"out/9222/check/reproduce.sh": "llama-server -m a.gguf -c 512 &\n"}) is None


CHECKS = PIN | {
    "pins.toml": 'checks = "checks"',
    "checks/test_it.py": 'from app.ask import (\n    ask,\n)\ndef test_it(): assert ask(open("data/a.txt"), ROOT / "cases")\n',
    "app/ask.py": "from . import wording\n",
    "conftest.py": "",
}


@pytest.mark.parametrize(
    "name", ["conftest.py", "app/ask.py", "app/wording.py", "app/__init__.py", "data/a.txt", "cases/1.json"]
)
def test_file_that_a_check_uses_is_compared(change, name):
    assert change(CHECKS, {name: "x = 1"}).new.checks


@pytest.mark.parametrize("name", ["README.md", "app/billing.py", "web/conftest.py", "other/b.txt"])
def test_file_that_no_check_uses_may_change(change, name):
    assert change(CHECKS, {name: "x = 1"}) is None
