import math
from dataclasses import replace

import gguf
import numpy as np
import pytest

from pinproof.checks.families.compare import assert_within, distance, vector_distance
from pinproof.errors import BadInput, Violation
from pinproof.models.families import golden as goldens
from pinproof.models.families.oracle import recipes
from pinproof.models.families.spec import FOLDER, all_specs, read_spec, spec_named, write_spec
from pinproof.models.families.tiny import weights, write_model

STEP = {1: -1.0, 2: -1.5, 3: -2.0}


def test_every_spec_has_a_current_golden_and_every_golden_a_spec():
    assert {path.stem for path in (FOLDER / "goldens").iterdir()} == {spec.name for spec in all_specs()}
    assert all(goldens.read_golden(spec).long for spec in all_specs())
    assert len({spec.architecture for spec in all_specs()}) >= 110


def test_goldens_come_from_transformers_wherever_there_is_a_recipe():
    independent = {spec for spec in all_specs() if goldens.read_golden(spec).source.startswith("transformers")}
    assert {spec.name: spec.converted for spec in independent} == {
        name: recipe.model_class for name, recipe in recipes().items()
    }
    assert len({spec.architecture for spec in independent}) >= 15


def test_specs_survive_being_written(tmp_path):
    for spec in all_specs():
        assert vars(read_spec(write_spec(spec, tmp_path))) == vars(spec)


def test_edited_spec_does_not_keep_its_golden():
    spec = spec_named("llama")
    with pytest.raises(BadInput, match="has changed since its golden"):
        goldens.read_golden(replace(spec, metadata=spec.metadata | {".rope.freq_base": 5.0}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('format = 2\nserves = "text"', "upgrade"),
        ('format = 1\nserves = "sound"', "serves must be"),
        ('format = 1\nserves = "text"\n[tensors]\n"output.weight" = [0]', "output.weight must be greater than 0"),
    ],
)
def test_bad_spec_is_refused(tmp_path, text, cause):
    (tmp_path / "x.toml").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_spec(tmp_path / "x.toml")


def test_upstreams_reader_finds_the_seeded_weights(tmp_path):
    spec = spec_named("llama+rope3")
    tensors = gguf.GGUFReader(write_model(spec, tmp_path / "x.gguf").path).tensors
    assert {tensor.name for tensor in tensors} == set(spec.shapes)
    assert all(np.array_equal(tensor.data, weights(spec, tensor.name)) for tensor in tensors)


@pytest.mark.parametrize(
    ("actual", "gap"),
    [
        ([STEP, STEP], 0),
        ([STEP, STEP | {3: -2.25}], 0.25),
        ([{1: -1.0, 2: -1.5, 9: -2.5}, STEP], 0.5),
        ([{2: -1.25, 1: -1.375, 3: -2.0}, {7: -9.0}], 0.375),
        ([{7: -1.0, 8: -1.0}, STEP], 1),
        ([STEP, STEP | {2: math.nan}], math.inf),
        ([STEP, {}], math.inf),
        ([STEP], math.inf),
    ],
    ids=["same", "moved", "left the list", "parted", "other tokens", "nan", "no logprobs", "short"],
)
def test_distance(actual, gap):
    assert distance(actual, [STEP, STEP]) == gap


@pytest.mark.parametrize("vector", [{0: 1.0, 1: math.nan}, {0: 1.0}, {0: 1.0, 1: 2.5}])
def test_wrong_vector_fails(vector):
    expected = [{0: 1.0, 1: 2.0}]
    with pytest.raises(Violation, match=r"^wrong: .* apart"):
        assert_within(vector_distance([vector], expected), 0.01, "wrong", [vector], expected)
