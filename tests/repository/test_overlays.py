# ruff: noqa: E501 - the files are as people write them
"""A flag, a variable or an image that reaches the server through another file is judged."""

import base64
from pathlib import Path

import pytest

from pinproof.builds import registry
from pinproof.builds.pins import parse_pin
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.editing import apply, edits_for
from pinproof.config.repository.pins import sites_of
from pinproof.errors import BadInput, CannotVerify
from support import commit, pinproof, write

IMAGE = "ghcr.io/ggml-org/llama.cpp"
POD = f"""apiVersion: apps/v1
kind: Deployment
metadata: {{name: chat, labels: {{app: chat}}}}
spec:
  template:
    spec:
      containers:
      - name: server
        image: {IMAGE}:server-b8646
        args: [-m, /m/chat.gguf, -fa, "on"]
        envFrom: [{{configMapRef: {{name: settings, optional: true}}}}, {{secretRef: {{name: keys, optional: true}}}}]
"""
BASE = {"base/pod.yaml": POD, "base/kustomization.yaml": "resources: [pod.yaml]\n"}
OVER = "resources: [../base]\n"
PATCH = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: chat}\nspec: {template: {spec: {containers: [{name: server, %s}]}}}\n"
ARGS = "/spec/template/spec/containers/0/args"
FLUX = (
    "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps}\nspec:\n  path: ./base\n"
)
COMPOSE = f"services:\n  chat:\n    image: {IMAGE}:server-b8646\n    command: -m /m/chat.gguf\n"
UNIT = {"LLAMA_CPP_VERSION": "b8646", "units/chat.service": "[Service]\nExecStart=/opt/llama-server -m chat.gguf\n"}
SIZE = "[Service]\nEnvironment=LLAMA_ARG_CTX_SIZE=@\n"

# @ stands for the size of the context.
WAYS = {
    "strategic merge": BASE
    | {"prod/kustomization.yaml": OVER + "patches: [{path: p.yaml}]", "prod/p.yaml": PATCH % "args: [-m, /m/chat.gguf, -c, '@']"},
    "old strategic merge": BASE
    | {"prod/kustomization.yaml": OVER + "patchesStrategicMerge: [p.yaml]", "prod/p.yaml": PATCH % "env: [{name: LLAMA_ARG_CTX_SIZE, value: '@'}]"},
    "inline operations": BASE
    | {"prod/kustomization.yaml": OVER + f"patches:\n- target: {{labelSelector: app=chat}}\n  patch: |\n    - {{op: add, path: {ARGS}/-, value: -c}}\n    - {{op: add, path: {ARGS}/-, value: '@'}}\n"},
    "operations in JSON": BASE
    | {
        "prod/kustomization.yaml": OVER + "namePrefix: p-\npatchesJson6902: [{path: p.json, target: {group: apps, version: v1, kind: Deployment, name: chat}}]",
        "prod/p.json": f'[{{"op": "replace", "path": "{ARGS}/2", "value": "-c"}}, {{"op": "replace", "path": "{ARGS}/3", "value": "@"}}]',
    },
    "component": BASE
    | {
        "prod/kustomization.yaml": OVER + "components: [../big]",
        "big/kustomization.yaml": "kind: Component\npatches: [{path: p.yaml}]",
        "big/p.yaml": PATCH % "args: [-m, /m/chat.gguf, -c, '@']",
    },
    "generator that merges": BASE
    | {
        "base/kustomization.yaml": "resources: [pod.yaml]\nconfigMapGenerator: [{name: settings, literals: [LLAMA_ARG_CTX_SIZE=1]}]",
        "prod/kustomization.yaml": OVER + "configMapGenerator: [{name: settings, behavior: merge, envs: [size.env]}]",
        "prod/size.env": "LLAMA_ARG_CTX_SIZE=@\n",
    },
    "secret": {"pod.yaml": POD, "keys/s.yaml": "kind: Secret\nmetadata: {name: keys}\nstringData: {LLAMA_ARG_CTX_SIZE: '@'}"},
    "secret generator": BASE | {"prod/kustomization.yaml": OVER + "secretGenerator: [{name: keys, literals: [LLAMA_ARG_CTX_SIZE=@]}]"},
    "flux": {"base/pod.yaml": POD.replace('-fa, "on"', '-c, "${SIZE:=1}"'), "flux/apps.yaml": FLUX + "  postBuild: {substitute: {SIZE: '@'}}"},
    "flux with a ConfigMap": BASE
    | {
        "base/pod.yaml": POD.replace('-fa, "on"', '-c, "${SIZE}"'),
        "flux/apps.yaml": FLUX + "  postBuild: {substituteFrom: [{kind: ConfigMap, name: cluster}]}",
        "vars/cluster.yaml": "kind: ConfigMap\nmetadata: {name: cluster}\ndata: {SIZE: '@'}",
    },
    "compose include": {
        "compose.yaml": "include:\n- path: ai/stack.yml\n  env_file: size.env\n",
        "ai/stack.yml": COMPOSE.replace("chat.gguf", "chat.gguf -c ${SIZE:-1}"),
        "size.env": "SIZE=@\n",
    },
    "override of an included service": {
        "compose.yaml": "include: [stack.yml]\n",
        "stack.yml": COMPOSE,
        "compose.override.yaml": "services:\n  chat:\n    command: !override [-m, /m/chat.gguf, -c, '@']\n",
    },
    "override of any name": {"docker-compose.yml": COMPOSE, "hosts/big.yml": "services:\n  chat:\n    command: -m /m/chat.gguf -c @\n"},
    "COMPOSE_FILE": {
        "compose.yaml": COMPOSE,
        ".env": "COMPOSE_FILE=compose.yaml:big.yaml\n",
        "big.yaml": "services:\n  chat:\n    environment: [LLAMA_ARG_CTX_SIZE=@]\n",
    },
    "drop-in": UNIT | {"units/chat.service.d/size.conf": SIZE},
    "drop-in of a host": UNIT | {"hosts/a/chat.service.d/size.conf": SIZE},
    "drop-in of an instance": {
        "LLAMA_CPP_VERSION": "b8646",
        "llm@.service": "[Service]\nExecStart=/opt/llama-server -m %i.gguf\n",
        "llm@chat.service.d/size.conf": SIZE,
    },
    "drop-in with no unit": {
        "LLAMA_CPP_VERSION": "b8646",
        "llm.service.d/a.conf": "[Service]\nExecStart=\nExecStart=/opt/llama-server -m chat.gguf -c $SIZE\n",
        "llm.service.d/b.conf": "[Service]\nEnvironment=SIZE=@\n",
    },
    "appended words": {"LLAMA_CPP_VERSION": "b8646", "run.sh": 'FLAGS="-m chat.gguf"\nFLAGS+=" -c @"\nllama-server $FLAGS\n'},
    "set words": {"LLAMA_CPP_VERSION": "b8646", "run.sh": 'set -- -m chat.gguf -c @\nexec llama-server $*\n'},
    "ending in capitals": {"compose.YAML": COMPOSE.replace("chat.gguf", "chat.gguf -c @")},
    "script in a ConfigMap": {
        "LLAMA_CPP_VERSION": "b8646",
        "a.yaml": "kind: ConfigMap\nmetadata: {name: s}\ndata: {go.sh: llama-server -m a.gguf -c @}\n---\nkind: Pod\nspec:\n  volumes: [{name: s, configMap: {name: s}}]\n"
        "  containers: [{image: debian, command: [sh, /s/go.sh], volumeMounts: [{name: s, mountPath: /s}]}]\n",
    },
    "mirror": {"compose.yaml": COMPOSE.replace(IMAGE, "mirror.example/ai/engine").replace("chat.gguf", "chat.gguf -c @")},
}  # fmt: skip


def filled(files, value):
    return {name: text.replace("@", str(value)) for name, text in files.items()}


def sizes(side):
    return {line.variables.get("LLAMA_ARG_CTX_SIZE") or line.flags[-1] for line in side.deployed if line.settings}


@pytest.mark.parametrize("way", WAYS)
def test_each_side_gets_its_own_value(change, way):
    found = change(filled(WAYS[way], 512), filled(WAYS[way], 1024))

    assert (sizes(found.old), sizes(found.new)) == ({"512"}, {"1024"})
    assert not (found.gaps or found.new.gaps or any("cannot be read" in each for each in found.new.left_out))


@pytest.mark.parametrize("way", WAYS)
def test_other_edits_give_nothing_to_compare(change, way):
    files = filled(WAYS[way], 512)
    commented = {name: f"# Ours.\n{text}" for name, text in files.items() if name.endswith((".yaml", ".yml", ".conf"))}

    assert change(files, commented | {"app.py": "SIZE = 3\n"}) is None


@pytest.mark.parametrize("named", ["prod", "prod/kustomization.yaml", "base/pod.yaml"])
def test_named_overlay_or_manifest_gets_its_patches(change, named):
    found = change(filled(WAYS["strategic merge"], 512), filled(WAYS["strategic merge"], 1024), deployment=[named])

    assert (sizes(found.old), sizes(found.new)) == ({"512"}, {"1024"})


def test_patch_of_a_remote_base_must_be_rendered(change):
    files = {
        "kustomization.yaml": f"resources: [https://example.invalid/base]\nimages: [{{name: {IMAGE}, newTag: server-b8646}}]\npatches: [{{path: p.yaml}}]",
        "p.yaml": PATCH % "args: [-c, '@']",
    }

    with pytest.raises(CannotVerify, match="must be rendered first"):
        change(filled(files, 512), filled(files, 1024))


def test_patch_for_another_namespace_is_not_applied(change):
    files = WAYS["strategic merge"] | {
        "prod/kustomization.yaml": OVER + "patches: [{path: p.yaml, target: {namespace: b}}]"
    }

    found = change(filled(files, 512), {"base/pod.yaml": POD.replace("8646", "9222")})

    assert found.new.deployed[0].flags == ("-fa", "on")


def test_value_of_a_secret_is_not_shown(change):
    secret = "kind: Secret\nmetadata: {name: keys}\ndata: {LLAMA_ARG_ALIAS: %s}"
    old, new = (secret % base64.b64encode(each).decode() for each in (b"hunter1hunter1", b"hunter2hunter2"))

    (line,) = change({"pod.yaml": POD, "s.yaml": old}, {"s.yaml": new}).new.deployed

    assert line.variables == {"LLAMA_ARG_ALIAS": "hunter2hunter2"} and "hunter2" not in line.text()


# @ stands for the build number.
CLONE = "FROM debian\nARG REF%s\nRUN git clone --branch $REF https://github.com/ggml-org/llama.cpp\n"
BUILD = "services:\n  chat:\n    command: -m /m/chat.gguf\n    build:\n      context: .\n      args:%s\n"
PINS = {
    "newTag": BASE | {"prod/kustomization.yaml": OVER + f"images: [{{name: {IMAGE}, newTag: server-b@}}]"},
    "newName": {
        "pod.yaml": POD.replace(f"{IMAGE}:server-b8646", "engine"),
        "kustomization.yaml": f"resources: [pod.yaml]\nimages: [{{name: engine, newName: {IMAGE}, newTag: server-b@}}]",
    },
    "argo": BASE
    | {"app.yaml": f"apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: a}}\nspec:\n  source: {{path: base, kustomize: {{images: ['{IMAGE}:server-b@']}}}}"},
    "build argument": {"Dockerfile": f"ARG TAG=server-b7000\nFROM {IMAGE}:${{TAG}}\n", "compose.yaml": BUILD % "\n        TAG: server-b@"},
    "build argument from .env": {
        "Dockerfile": f"ARG N\nFROM {IMAGE}:server-$N\n",
        "compose.yaml": BUILD % " ['N=${ENGINE:-b7000}']",
        ".env": "ENGINE=b@\n",
    },
    "build argument of a clone": {"Dockerfile": CLONE % "=b7000" + 'ENTRYPOINT ["llama-server"]\n', "compose.yaml": BUILD % " {REF: b@}"},
    "several ARGs": {"Dockerfile": f'ARG REPO={IMAGE}\nARG KIND=server\nARG TAG=${{KIND}}-b@\nFROM ${{REPO}}:${{TAG}}\nCMD ["-m", "chat.gguf"]\n'},
    "registry in a variable": {"compose.yaml": COMPOSE.replace("ghcr.io", "${REGISTRY:-ghcr.io}").replace("8646", "@")},
    "whole image as a default": {"compose.yaml": COMPOSE.replace(f"{IMAGE}:server-b8646", f"${{IMAGE:-{IMAGE}:server-b@}}")},
}  # fmt: skip


@pytest.mark.parametrize("way", PINS)
def test_pin_that_overrides_another_runs_the_line(change, monkeypatch, way):
    found = change(filled(PINS[way], 8700), filled(PINS[way], 9222))

    assert (found.old.pins["llama"].number, found.new.pins["llama"].number) == (8700, 9222)
    assert len(found.new.deployed) == 1 and not found.gaps

    monkeypatch.setattr(registry, "digest_of", lambda reference: "sha256:" + "0" * 64)
    sites = [site for site in sites_of(Checkout.around(Path())) if site.build == "9222"]
    apply(edits_for(sites, parse_pin("12359")), Path())
    assert {name: Path(name).read_text() for name in PINS[way]} == filled(PINS[way], 12359)


def test_image_that_flux_fills_in_is_a_pin(change):
    files = {
        "base/pod.yaml": POD.replace("b8646", "${BUILD}"),
        "a.yaml": FLUX + "  postBuild: {substitute: {BUILD: b@}}",
    }

    found = change(filled(files, 8646), filled(files, 9222))

    assert (found.old.pins["llama"].number, found.new.pins["llama"].number) == (8646, 9222)


@pytest.mark.parametrize("is_added", [True, False])
def test_override_that_comes_or_goes_moves_the_pin(change, is_added):
    sides = [{"prod/kustomization.yaml": OVER}, filled(PINS["newTag"], 9222)][:: 1 if is_added else -1]

    found = change(BASE | sides[0], sides[1])

    assert [found.old.pins["llama"].number, found.new.pins["llama"].number] == [8646, 9222][:: 1 if is_added else -1]


def test_digest_in_an_overlay_keeps_its_line(change):
    over = OVER + f"images: [{{name: {IMAGE}, digest: 'sha256:%s'}}]"

    found = change(
        BASE | {"prod/kustomization.yaml": over % ("1" * 64)}, {"prod/kustomization.yaml": over % ("2" * 64)}
    )

    assert (
        [line.image for line in found.new.deployed] == [found.new.pins["llama"].value] == [f"{IMAGE}@sha256:{'2' * 64}"]
    )


def test_overlay_that_is_not_applied_here_is_judged_once_rendered(change):
    over = (
        OVER
        + "replacements:\n- source: {kind: ConfigMap, fieldPath: data.%s}\n  targets: [{select: {name: chat}, fieldPaths: [spec.template.spec.containers.0.args.3]}]"
    )
    with pytest.raises(CannotVerify, match=r"must be rendered first.*replacements"):
        change(
            BASE | {"prod/kustomization.yaml": over % "a", ".gitignore": "out.yaml"},
            {"prod/kustomization.yaml": over % "b"},
        )

    write({"out.yaml": POD})

    assert "chat is the llama-server of out.yaml" in pinproof(
        "diff", "--base", "main", "--list", "--deployment", "out.yaml"
    )


def test_two_images_of_one_kind_are_told_apart_by_their_service(change):
    both = COMPOSE.replace("8646", "%d") + COMPOSE.removeprefix("services:\n").replace("chat", "embed").replace(
        "8646", "%d"
    )
    with pytest.raises(BadInput, match=r'pinned_in = "compose.yml#chat"'):
        change(
            {"compose.yml": both % (8646, 9222)}, {"compose.yml": both % (9222, 9300)}, pinned_in=["compose.yml#server"]
        )

    said = pinproof("diff", "--base", "main", "--list", "--pinned-in", "compose.yml#embed")

    assert said.startswith(f"OLD image:{IMAGE}:server-b9222\nNEW image:{IMAGE}:server-b9300\n")
    assert "embed is the llama-server" in said and "so chat has no checks in this run" in said


def test_list_names_a_missing_model_once():
    commit({"compose.yml": COMPOSE, "compose.prod.yml": "services:\n  chat:\n    command: -m /m/chat.gguf -c 64\n"})
    write({"compose.yml": COMPOSE.replace("8646", "9222")})

    said = pinproof("diff", "--base", "main", "--list")

    assert said.count("is the llama-server") == 2 and said.count("chat.gguf is not on") == 1 and " ran " not in said
