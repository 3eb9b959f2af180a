"""Specs and goldens from Hugging Face transformers. For maintainers: it needs torch and a llama.cpp source tree.

Upstream's converter turns a checkpoint into a GGUF, and so gives the spec. To put the spec's seeded weights into the
checkpoint, the conversion is run backwards: each parameter is set to its own serial number, and the GGUF shows where
it went. A last conversion proves that the two models have the same weights.
"""

import json
import logging
import sys
import tempfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pinproof.errors import BadInput, CannotVerify
from pinproof.models.families.golden import KEPT, STEPS, Answer, Golden, Prompts, write_golden
from pinproof.models.families.spec import FOLDER, FORMAT, FamilySpec, write_spec
from pinproof.models.families.tiny import weights
from pinproof.models.header import read_file
from pinproof.system.toml import TomlFile

_ROUTING_MARGIN = 2e-4
_SEEDS = 40


@dataclass(frozen=True)
class Recipe:
    name: str
    model_class: str
    config: dict[str, Any]


def recipes() -> dict[str, Recipe]:
    file = TomlFile(FOLDER / "transformers.toml", FORMAT)
    common = file.data.pop("common")
    return {name: Recipe(name, table.pop("class"), common | table) for name, table in file.data.items()}


class Oracle:
    def __init__(self, source: Path) -> None:
        if not (source / "conversion").is_dir():
            raise BadInput(f"{source} is not a llama.cpp source tree with a conversion/ folder")
        sys.path.insert(0, str(source))
        try:
            self._torch, self._transformers = import_module("torch"), import_module("transformers")
            self._conversion, self._gguf = import_module("conversion"), import_module("gguf")
        except (ImportError, AttributeError) as error:
            raise CannotVerify(f"this needs torch, transformers and {source}/gguf-py on PYTHONPATH: {error}") from None
        self._torch.set_grad_enabled(False)
        self._transformers.logging.disable_progress_bar()
        logging.disable(logging.WARNING)

    def freeze(self, recipe: Recipe) -> None:
        """Write the recipe's spec and its golden."""
        model_class = getattr(self._transformers, recipe.model_class)
        config = model_class.config_class(**recipe.config, attn_implementation="eager", experts_implementation="eager")
        model = model_class(config).float().eval()
        spec = self._seed(recipe, model)
        for seed in range(_SEEDS):
            prompts = Prompts.from_seed(seed)
            long, short = self._answer(model, prompts.long), self._answer(model, prompts.short)
            continued = prompts.long + [next(iter(step)) for step in long] + prompts.tail
            if not spec.routes or self._routes_firmly(model, [continued, prompts.short, prompts.forked]):
                write_spec(spec)
                write_golden(spec, Golden(f"transformers {self._transformers.__version__}", seed, long, short))
                return
        raise CannotVerify(f"{recipe.name}: a router is near a tie on each of {_SEEDS} prompts")

    def _seed(self, recipe: Recipe, model: Any) -> FamilySpec:
        tensors = dict(model.named_parameters())
        tensors |= {name: buffer for name, buffer in model.named_buffers() if name.endswith(("_bias", "_scalar"))}
        # Logarithms of small serial numbers stay distinct in F32.
        tensors = dict(sorted(tensors.items(), key=lambda pair: not pair[0].endswith("A_log")))
        sizes = [tensor.numel() for tensor in tensors.values()]

        def convert(flat: Any) -> tuple[dict[str, Any], dict[str, Any]]:
            for (name, tensor), part in zip(tensors.items(), np.split(flat, np.cumsum(sizes)[:-1]), strict=True):
                values = np.log(np.abs(part)) if name.endswith("A_log") else part  # the converter stores -exp(A_log)
                tensor.copy_(self._torch.from_numpy(values.astype(np.float32)).reshape(tensor.shape))
            return self._convert(recipe, model)

        serials = np.arange(1, sum(sizes) + 1, dtype=np.float64)
        (metadata, ones), (_, numbered) = convert(np.ones_like(serials)), convert(serials)
        constants = {name: _plain(values) for name, values in ones.items() if "rope_f" in name}
        shapes = {name: values.shape[::-1] for name, values in ones.items()}
        spec = FamilySpec(recipe.name, "text", metadata, shapes, constants, converted=recipe.model_class)
        flat = np.ones_like(serials)
        for name in ones.keys() - constants.keys():
            offset = np.abs(ones[name]) - 1  # some converters add 1 to norms
            flat[np.rint(np.abs(numbered[name]) - offset).astype(int) - 1] = weights(spec, name) - offset
        for name, values in convert(flat)[1].items():
            if not np.allclose(values, weights(spec, name), atol=1e-6):
                raise CannotVerify(f"{recipe.name}: the conversion of {name} cannot be run backwards")
        return spec

    def _convert(self, recipe: Recipe, model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        converter = self._conversion.get_model_class(recipe.model_class)
        # No tokenizer, no NextN layer, and none of the fused tensors that only the newest builds read.
        members = {"set_vocab": lambda self: None, "no_mtp": True, "_SHARED_INPUT_MERGES": ()}
        members["model_arch"] = converter.model_arch
        with tempfile.TemporaryDirectory(prefix="pinproof-") as folder:
            model.save_pretrained(folder)
            if "layer_types" in recipe.config:  # transformers saves other names for them than checkpoints have
                saved = Path(folder, "config.json")
                saved.write_text(
                    json.dumps(json.loads(saved.read_text()) | {"layer_types": recipe.config["layer_types"]})
                )
            tokenizer = {"model": {"vocab": list(range(model.config.vocab_size))}, "added_tokens": []}
            Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer))  # Gemma's converter counts its tokens
            path = Path(folder, "model.gguf")
            type("Plain", (converter,), members)(
                Path(folder), self._gguf.LlamaFileType.ALL_F32, path, eager=True
            ).write()
            header = read_file(path)
            tensors = {
                tensor.name: np.array(tensor.data).reshape(shape.shape[::-1])
                for tensor, shape in zip(self._gguf.GGUFReader(path).tensors, header.tensors, strict=True)
            }
        if header.architecture != recipe.name.partition("+")[0]:
            raise BadInput(f"{recipe.name} converts to the architecture {header.architecture}; rename it")
        keys = [key for key in header.values if not key.startswith(("general.", "tokenizer."))]
        return {key.removeprefix(header.architecture): _plain(header.get(key)) for key in keys}, tensors

    def _logprobs(self, model: Any, tokens: list[int]) -> Any:
        return model(self._torch.tensor([tokens]), use_cache=False).logits[0].log_softmax(-1)

    def _answer(self, model: Any, prompt: list[int]) -> Answer:
        answer: Answer = []
        for _ in range(STEPS):
            best = self._logprobs(model, prompt + [next(iter(step)) for step in answer])[-1].topk(KEPT)
            answer.append(dict(zip(best.indices.tolist(), best.values.tolist(), strict=True)))
        return answer

    def _routes_firmly(self, model: Any, prompts: list[list[int]]) -> bool:
        """Whether every choice of the top few, which is how a router picks, has a margin."""
        margins: list[float] = []
        torch = self._torch

        class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
            def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                result = function(*args, **(kwargs or {}))
                if function.__name__ == "topk" and (kept := result[0].shape[-1]) < args[0].shape[-1]:
                    ranked = args[0].sort(descending=True).values
                    margins.append(float((ranked[..., kept - 1] - ranked[..., kept]).min()))
                return result

        with Watch():
            for prompt in prompts:
                self._logprobs(model, prompt)
        return min(margins) > _ROUTING_MARGIN


def _plain(value: Any) -> Any:
    """Floats in the shortest spelling that gives the same F32."""
    if isinstance(value, list | np.ndarray):
        return [_plain(item) for item in value]
    return float(str(np.float32(value))) if isinstance(value, float | np.floating) else value
