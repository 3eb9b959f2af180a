"""Asks a build's model loader what it thinks of a header. Its errors say which keys, tensors and shapes it wants."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pinproof.builds.pin import Build
from pinproof.errors import CannotVerify
from pinproof.models.header import Header, Shape, Tensor, Value
from pinproof.oracles.logs import has_lost_its_cause, tries_for_a_lost_cause

_SECONDS = 60
# No architecture has this tensor, so a loader that is content with all the others stops at the count.
_SURPLUS = Tensor("pinproof.surplus", (1,))


@dataclass(frozen=True)
class WrongShape:
    tensor: str
    expected: Shape


@dataclass(frozen=True)
class MissingTensor:
    tensor: str


@dataclass(frozen=True)
class MissingKey:
    key: str


@dataclass(frozen=True)
class UnknownArchitecture:
    pass


@dataclass(frozen=True)
class Refusal:
    reason: str


@dataclass(frozen=True)
class Accepted:
    unused: int  # how many of the tensors the loader did not ask for


Answer = WrongShape | MissingTensor | MissingKey | UnknownArchitecture | Refusal | Accepted


def ask_loader(build: Build, header: Header, vocabulary_size: int) -> Answer:
    """No tokenizer is loaded and no weight is read, so an answer takes a fraction of a second at any size."""
    if build.server is None:
        raise CannotVerify(f"{build.pin} has no llama-server on this machine, so its loader cannot be asked for shapes")
    values = {key: value for key, value in header.values.items() if not key.startswith("tokenizer.")}
    values["tokenizer.ggml.model"] = Value.of("no_vocab")
    values["tokenizer.ggml.token_type_count"] = Value.of(header.get("tokenizer.ggml.token_type_count", 2))
    values[f"{header.architecture}.vocab_size"] = Value.of(vocabulary_size)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("LLAMA_")}
    libraries = filter(None, [*map(str, build.libraries), environment.get("LD_LIBRARY_PATH")])
    environment |= {"LD_LIBRARY_PATH": ":".join(libraries), "GGML_NO_BACKTRACE": "1", "CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory(prefix="pinproof-") as folder:
        path = Path(folder, "header.gguf")
        Header(values, [*(Tensor(each.name, each.shape) for each in header.tensors), _SURPLUS]).write(path)
        line = [str(build.server), "-m", str(path), "--host", "127.0.0.1", "--port", "0", "-c", "256", "-ngl", "0"]
        for _ in tries_for_a_lost_cause():
            try:
                done = subprocess.run(line, env=environment, cwd=folder, capture_output=True, timeout=_SECONDS)
            except subprocess.TimeoutExpired:
                raise CannotVerify(f"the loader of {build.pin} gave no answer within {_SECONDS} s") from None
            except OSError as error:
                raise CannotVerify(f"cannot run the llama-server of {build.pin}: {error.strerror}") from None
            log = (done.stdout + done.stderr).decode(errors="replace")
            if not has_lost_its_cause(log, done.returncode):
                break
    return read_answer(log, done.returncode)


def read_answer(log: str, exit_code: int) -> Answer:
    if found := re.search(r"wrong number of tensors; expected (\d+), got (\d+)", log):
        return Accepted(unused=int(found[1]) - int(found[2]) - 1)
    if found := re.search(r"tensor '(\S+)' has wrong shape; expected ([\d, ]+), got", log):
        return WrongShape(found[1], tuple(map(int, found[2].split(","))))
    if found := re.search(r"missing tensor '(\S+)'|tensor '(\S+)' not found", log):
        return MissingTensor(found[1] or found[2])
    if found := re.search(r"key not found in model: (\S+)", log):
        return MissingKey(found[1])
    if re.search(r"unknown (model )?architecture", log):
        return UnknownArchitecture()
    found = re.search(r"error loading model.*|GGML_ASSERT.*", log)
    return Refusal(found.group() if found else f"exit code {exit_code}: {log.strip()[-300:]}")
