# ruff: noqa: E501 - the files are as people write them
"""One deployment, in each kind of file, comes to the same launch line."""

from pathlib import Path

import pytest

from pinproof.builds.devices import CPU
from pinproof.config.options import Options
from pinproof.config.resolve import as_given, with_its_deployment
from pinproof.errors import BadInput
from support import commit, write

IMAGE = "ghcr.io/ggml-org/llama.cpp:server-cuda-b8646"
MODEL = {"models/chat.gguf": "GGUF", "LLAMA_CPP_VERSION": "b8646"}
COMPOSE = f"""x-base: &base
  image: {IMAGE}
  volumes: [./models:/models:ro]
services:
  chat:
    <<: *base
    command: -m /models/chat.gguf -fa on --alias 'my chat'
    env_file: chat.env
  web:
    image: nginx
"""
FILES = {
    "compose": {"compose.yaml": COMPOSE, "chat.env": "LLAMA_ARG_CTX_SIZE=512\nPGPASSWORD=hunter2hunter2\n"},
    "compose with an override": {
        "compose.yaml": COMPOSE.replace("-fa on", "-fa off").replace("    env_file: chat.env\n", ""),
        "compose.override.yaml": "services:\n  chat:\n    environment: ['LLAMA_ARG_CTX_SIZE=${SIZE:-512}']\n"
        "    command: [-m, /models/chat.gguf, -fa, on, --alias, my chat]\n",
    },
    "compose with a build and a script": {
        "compose.yaml": "services:\n  chat:\n    build: .\n    command: [--alias, my chat]\n    volumes: [./models:/m]\n",
        "Dockerfile": f'FROM {IMAGE}\nENV LLAMA_ARG_CTX_SIZE=512\nCOPY go.sh /\nENTRYPOINT ["/go.sh"]\n',
        "go.sh": 'set -e\nMODEL=/m/chat.gguf\necho starting llama-server\nexec /app/llama-server -m "$MODEL" -fa on "$@"\n',
    },
    "kubernetes": {
        "k/pod.yaml": f"""kind: Pod
metadata: {{name: chat}}
spec:
  volumes: [{{name: m, hostPath: {{path: HERE/models}}}}]
  containers:
  - name: server
    image: {IMAGE}
    args: [-m, /models/chat.gguf, -fa, $(FLASH), --alias, my chat]
    envFrom: [{{configMapRef: {{name: settings}}}}]
    env: [{{name: FLASH, value: "on"}}]
    volumeMounts: [{{name: m, mountPath: /models}}]
""",
        "k/map.yaml": "kind: ConfigMap\nmetadata: {name: settings}\ndata: {LLAMA_ARG_CTX_SIZE: '512'}\n",
    },
    "llama-swap": {
        "swap.yaml": """macros:
  server: llama-server --port ${PORT}
models:
  chat:
    cmd: |
      ${server}
      # -np 9
      -m models/chat.gguf -fa on \\
      --alias "my chat"
    env: [LLAMA_ARG_CTX_SIZE=512]
  speech:
    cmd: whisper-server -m x.bin
"""
    },
    "systemd": {
        "chat.service": "[Service]\nEnvironment=LLAMA_ARG_CTX_SIZE=512 'FLAGS=-fa on'\n"
        'ExecStart=/usr/bin/nice -n 5 /opt/llama-server \\\n# -np 9\n  -m models/chat.gguf $FLAGS --alias "my chat"\n'
    },
    "dockerfile": {
        "chat/Dockerfile": f"FROM debian AS other\nCMD bash\nFROM {IMAGE}\nENV LLAMA_ARG_CTX_SIZE 512\nCOPY ../models /models\n"
        'CMD ["-m", "/models/chat.gguf", \\\n "-fa", "on", "--alias", "my chat"]\n'
    },
    "docker run": {
        "run.sh": f'docker run -dit --rm --gpus all --name chat -e LLAMA_ARG_CTX_SIZE=512 -v "$PWD/models":/models \\\n'
        f'  {IMAGE} -m /models/chat.gguf -fa on --alias "my chat"\n'
    },
}
SAVED_AS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}


def found_in(files, **options):
    commit(files)
    options = Options(**options)
    return with_its_deployment(as_given(options, {}), options, discover=True)


@pytest.mark.parametrize("save", SAVED_AS)
@pytest.mark.parametrize("kind", FILES)
def test_each_kind_gives_the_line(kind, save):
    spec = found_in(
        MODEL | {name: SAVED_AS[save](text.replace("HERE", str(Path.cwd()))) for name, text in FILES[kind].items()}
    )

    (line,) = spec.deployed
    assert (line.name, line.model) == ("chat", str(Path("models/chat.gguf").resolve()))
    assert (line.flags, line.variables) == (("-fa", "on", "--alias", "my chat"), {"LLAMA_ARG_CTX_SIZE": "512"})
    assert not (spec.gaps or spec.left_out or line.absent) and "hunter2" not in line.text()


def test_variant_is_laid_over_a_file_that_is_named_base():
    variant = f"services:\n  chat:\n    image: {IMAGE}\n    environment: [LLAMA_ARG_N_PARALLEL=2]\n"

    spec = found_in(
        MODEL | FILES["compose"] | {"compose.yaml": None, "compose.base.yaml": COMPOSE, "compose.cpu.yaml": variant}
    )

    (line,) = (each for each in spec.deployed if each.name.endswith("cpu.chat"))
    assert "-fa" in line.flags and line.variables == {"LLAMA_ARG_CTX_SIZE": "512", "LLAMA_ARG_N_PARALLEL": "2"}


@pytest.mark.parametrize("kind", FILES)
def test_each_side_runs_its_own_flags(change, kind):
    files = {name: text.replace("HERE", str(Path.cwd())) for name, text in FILES[kind].items()}

    found = change(MODEL | files, {name: text.replace("512", "1024") for name, text in files.items()})

    (old,), (new,) = found.old.deployed, found.new.deployed
    assert [line.variables["LLAMA_ARG_CTX_SIZE"] for line in (old, new)] == ["512", "1024"]
    assert old.model == new.model and not found.other_model


@pytest.mark.parametrize("kind", FILES)
def test_comment_in_a_deployment_changes_nothing(change, kind):
    files = {name: text.replace("HERE", str(Path.cwd())) for name, text in FILES[kind].items()}

    assert change(MODEL | files, {name: f"# Ours.\n{text}" for name, text in files.items()}) is None


def test_edit_of_a_preset_is_a_change(change):
    preset = "[chat]\nmodel = /models/chat.gguf\nc = %d\n"
    compose = COMPOSE.replace("-m /models/chat.gguf", "--models-preset /models/p.ini").replace(
        "    env_file: chat.env\n", ""
    )

    found = change(MODEL | {"compose.yaml": compose, "models/p.ini": preset % 512}, {"models/p.ini": preset % 64})

    texts = [side.deployed[0].files[0].read_text() for side in (found.old, found.new)]
    assert texts == [preset.replace("/models", str(Path("models").resolve())) % size for size in (512, 64)]


def test_model_that_is_not_here_gets_a_twin_or_is_named():
    compose = COMPOSE.replace("    env_file: chat.env\n", "")
    files = {
        "a/compose.yaml": compose.replace("-m /models/chat.gguf", "-hf org/repo:Q8_0 -hff x.gguf"),
        "b/compose.yaml": compose.replace("chat.gguf", "fetched.gguf"),
        "b/get.sh": "wget https://huggingface.co/org/other/resolve/main/fetched.gguf",
        "c/compose.yaml": compose,
    }

    spec = found_in(files)

    assert [line.model for line in spec.deployed] == [
        "twin:hf:org/repo:x.gguf",
        "twin:hf:org/other:fetched.gguf",
        "probe:attention",
    ]
    assert [line.absent for line in spec.deployed] == [(), (), ("chat.gguf",)]
    assert sum("its twin stood in" in each for each in spec.left_out) == 2

    spec = found_in({"pins.toml": 'stand_ins."chat.gguf" = "probe"'})
    assert not spec.deployed[2].absent and "chat.gguf; a probe stood in for it" in spec.left_out


def test_flags_that_name_a_device_are_adapted():
    spec = found_in(MODEL | {"run.sh": "llama-server -m models/chat.gguf -ot 'a=CUDA0,b=CPU' -ts 1,1 -sm row"})

    assert spec.deployed[0].on(CPU).flags == ("-ot", "a=CPU,b=CPU")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "templates/d.yaml",
            "kind: Pod\nspec:\n  containers:\n  - image: {{ .Values.image }}\n    command: [llama-server]\n",
            "must be rendered first",
        ),
        ("s.yaml", f"kind: InferenceService\nspec:\n  image: {IMAGE}\n", "must be rendered first"),
        ("compose.yaml", COMPOSE.replace("  web:", "\tweb:"), r"compose.yaml:9: not valid YAML"),
        ("compose.yaml", COMPOSE.replace("-fa on", "-c $UNSET_SIZE"), r"\$UNSET_SIZE has no value"),
        ("compose.yaml", COMPOSE.replace("'my chat'", "'my chat"), "no closing quotation"),
        ("compose.yaml", COMPOSE + "x: " + "[" * 100_000, "nested too deeply"),
    ],
    ids=["helm", "operator", "tab", "variable", "quote", "nesting"],
)
def test_what_cannot_be_read_is_named_and_never_green(name, text, cause):
    assert found_in({name: text}).gaps

    with pytest.raises(BadInput, match=cause):
        found_in({}, deployment=[name])


def test_named_file_must_start_a_server():
    write({"compose.yaml": "services:\n  web:\n    image: nginx\n"})

    with pytest.raises(BadInput, match="starts no llama-server"):
        found_in({}, deployment=["compose.yaml"])
