"""A user's llama-server launch line, taken as they have it."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.devices import Device
from pinproof.errors import BadInput
from pinproof.files import read_text, user_path
from pinproof.spec.shell import UNSET, commands
from pinproof.spec.split import shard_names

_PROGRAM = re.compile(r"(.*/)?(llama[-_.]server[\w.-]*|server)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
_FLAG = re.compile(r"--?[A-Za-z]")
_TAKES_A_FILE = re.compile(r"(?i)-(f|m|md|mm|mv|jf|lcs|lcd)|.*(file|config|path|dir|lora|vector|model|proj|preset).*")
_TAKES_TEXT = re.compile(r"(?i)-a|--(alias|chat-template|grammar|json-schema)|LLAMA_ARG_(ALIAS|CHAT_TEMPLATE)")

_MODEL = ("-m", "--model", "LLAMA_ARG_MODEL")
_REPOSITORY = ("-hf", "-hfr", "--hf-repo", "LLAMA_ARG_HF_REPO")
_REPOSITORY_FILE = ("-hff", "--hf-file", "LLAMA_ARG_HF_FILE")
_MODEL_URL = ("-mu", "--model-url", "LLAMA_ARG_MODEL_URL")
_KEY = ("--api-key", "LLAMA_API_KEY", "LLAMA_ARG_API_KEY")
_KEY_FILE = ("--api-key-file", "LLAMA_ARG_API_KEY_FILE")
_TEMPLATE = ("--chat-template-file", "LLAMA_ARG_CHAT_TEMPLATE_FILE")
_CACHE_TYPE = "-ct[kv]|--cache-type-[kv]|LLAMA_ARG_CACHE_TYPE_[KV]"
_LAYERS = "-ngl|--(n-)?gpu-layers|LLAMA_ARG_N_GPU_LAYERS"
_PLACEMENT = "-devd?|-mg|-ts|--(device(-draft)?|main-gpu|tensor-split)|LLAMA_ARG_(DEVICE|MAIN_GPU|TENSOR_SPLIT)"
_DRAFTER = (
    "-md|-mtp|-hfd|--(model-draft|spec-draft-model|spec-type|hf-repo-draft)"
    "|LLAMA_ARG_(MODEL_DRAFT|SPEC_TYPE|SPEC_DRAFT_MODEL)"
)
_SPECULATION = f"{_DRAFTER}|--(spec|draft).*|--.*-draft|LLAMA_ARG_(SPEC|DRAFT)_.*"
# The harness must find the server, read its log and give it somewhere to write.
_OWNED = re.compile(
    r"--(host|port|api-prefix|ssl-(key|cert)-file|slot-save-path|log-(file|disable)|hf-token)|-hft"
    r"|LLAMA_(ARG_)?(HOST|PORT|API_PREFIX|SSL_(KEY|CERT)_FILE|LOG_FILE|CACHE)"
    r"|PATH|HOME|LD_\w+|CUDA_VISIBLE_DEVICES|\w*_(TOKEN|SECRET|PASSWORD|KEY)"
)


@dataclass(frozen=True)
class Setting:
    """A flag with its values, or a variable with its one."""

    name: str
    values: tuple[str, ...] = ()

    @property
    def is_flag(self) -> bool:
        return self.name.startswith("-")

    @property
    def files(self) -> list[Path]:
        return [path for value in self.values for _, path in _files_in(self.name, value, None)]

    def located(self, base: Path | None) -> "Setting":
        """With the files that it names made absolute. One that does not exist is left for the server to complain of."""

        def absolute(value: str) -> str:
            found = dict(_files_in(self.name, value, base))
            if value in found:
                return str(found[value])
            return "".join(str(found.get(part, part)) for part in re.split("([,:])", value))

        return Setting(self.name, tuple(map(absolute, self.values)))


def _files_in(name: str, value: str, base: Path | None) -> Iterator[tuple[str, Path]]:
    """A value may be a list with scales, such as a.gguf:0.5,b.gguf:1."""
    if _TAKES_TEXT.fullmatch(name):
        return
    expected = bool(_TAKES_A_FILE.fullmatch(name))
    for part in filter(None, dict.fromkeys([value, *re.split("[,:]", value)])):
        if expected or re.search(r"/|\.[A-Za-z]", part):
            path = user_path(part, base)
            if os.path.isfile(path) or (expected and os.path.isdir(path)):
                yield part, path
                if part == value:
                    return


def settings_of(flags: Sequence[str]) -> list[Setting]:
    found: list[Setting] = []
    for word in flags:
        if _FLAG.match(word) or not found:
            found.append(Setting(word))
        else:
            found[-1] = Setting(found[-1].name, (*found[-1].values, word))
    return found


def with_other_parts(path: Path) -> list[Path]:
    """llama.cpp is given the first part of a split GGUF, and opens the others beside it."""
    if (names := shard_names(path.name)) == [path.name]:
        return [path]
    return [part for part in map(path.with_name, names) if part.exists()]


@dataclass(frozen=True)
class LaunchLine:
    settings: tuple[Setting, ...] = ()
    model: str = ""  # as --model would name it
    replaced: tuple[str, ...] = field(default=(), compare=False)  # the names of what the harness sets in its own way
    api_key: str = field(default="", repr=False, compare=False)

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(word for each in self.settings if each.is_flag for word in (each.name, *each.values))

    @property
    def variables(self) -> dict[str, str]:
        return {each.name: each.values[0] for each in self.settings if not each.is_flag}

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(path for each in self.settings for path in each.files)

    @property
    def templates(self) -> tuple[Path, ...]:
        return tuple(path for each in self.settings if each.name in _TEMPLATE for path in each.files)

    @property
    def model_is_here(self) -> bool:
        return not self.model or self.model.startswith("hf:") or os.path.isfile(self.model)

    @property
    def cache_types(self) -> list[str]:
        return [value for each in self.settings if re.fullmatch(_CACHE_TYPE, each.name) for value in each.values]

    @property
    def sets_threads(self) -> bool:
        return bool(self.names("-t|--threads|LLAMA_ARG_THREADS"))

    @property
    def sets_layers(self) -> bool:
        return bool(self.names(_LAYERS))

    @property
    def speculates(self) -> bool:
        kinds = [each for each in self.settings if re.fullmatch(_DRAFTER, each.name)]
        return any(each.values != ("none",) for each in kinds)

    @property
    def generates(self) -> bool:
        """False for a server of embeddings or rerank scores."""
        return not self.names("--(embeddings?|rerank(ing)?)|LLAMA_ARG_(EMBEDDINGS|RERANKING)")

    def without_speculation(self) -> "LaunchLine":
        return self.without(_SPECULATION) if self.speculates else self

    def on(self, device: Device) -> "LaunchLine":
        """A run on the CPU has none of the line's devices. Its -ngl is still parsed, and then overruled."""
        if device.is_gpu:
            return self
        line = self.without(_PLACEMENT)
        return replace(line, replaced=(*line.replaced, *self.names(_LAYERS)))

    def names(self, pattern: str) -> list[str]:
        """Its flags and variables that match."""
        return [each.name for each in self.settings if re.fullmatch(pattern, each.name)]

    def without(self, pattern: str) -> "LaunchLine":
        kept = tuple(each for each in self.settings if not re.fullmatch(pattern, each.name))
        return LaunchLine(kept, self.model, (*self.replaced, *self.names(pattern)), self.api_key)

    def text(self, folder: Path | None = None) -> str:
        """A line that reads back as this one, less its key. With `folder`, paths start from there."""
        model = [Setting("-m", (self.model,))] if self.model else []
        variables, flags = [], []
        for each in (*model, *self.settings):
            values = list(each.values)
            for path in each.files if folder else ():
                values = [value.replace(str(path), os.path.relpath(path, folder)) for value in values]
            if each.is_flag:
                flags += [each.name, *values]
            else:
                variables.append(f"{each.name}={shlex.quote(values[0])}")
        return " ".join([*variables, shlex.join(["llama-server", *flags])])


def read_line(text: str, base: Path | None = None, source: str = "--server-args") -> LaunchLine:
    """Relative paths start from `base`, or from where the line has changed to."""
    found, base = _launch_command(text, base, source)
    kept, replaced, taken = [], [], {}
    groups = {
        name: group for group in (_MODEL, _REPOSITORY, _REPOSITORY_FILE, _MODEL_URL, _KEY, _KEY_FILE) for name in group
    }
    for setting in found:
        unknown = next((value.partition(UNSET)[2] for value in setting.values if UNSET in value), "")
        if (group := groups.get(setting.name)) and len(setting.values) == 1 and not unknown:
            taken[group] = setting.values[0]
        elif group in (_KEY, _KEY_FILE) or _is_owned(setting, bool(unknown)):
            replaced.append(setting.name)
        elif (name := setting.name.partition("=")[0]) in (*_KEY, "--hf-token") and not group:
            kept.append(Setting(f"{name}=redacted"))  # the build says whether it takes this spelling
        elif unknown and group:
            taken[group] = unknown  # no such file, so --model has to say which
        elif unknown or UNSET in setting.name:
            raise BadInput(f"{source}: {unknown or setting.name.partition(UNSET)[2]} has no value here; write it out")
        else:
            kept.append(setting.located(base))
    model = taken.get(_MODEL, "")
    model = model if model.startswith("hf:") or not model else str(user_path(model, base))
    if _REPOSITORY in taken:
        model = ":".join(["hf", taken[_REPOSITORY], *filter(None, [taken.get(_REPOSITORY_FILE)])])
    key = taken.get(_KEY, "").partition(",")[0]
    if _KEY_FILE in taken:
        keys = user_path(taken[_KEY_FILE], base)
        key = key or (next(iter(read_text(keys).split()), "") if keys.is_file() else "")
        replaced.append(_KEY_FILE[0])
    return LaunchLine(tuple(kept), model or taken.get(_MODEL_URL, ""), tuple(dict.fromkeys(replaced)), key)


def _is_owned(setting: Setting, unknown: bool) -> bool:
    """A port that is no number stays in the line, so that the build refuses it as it would in production."""
    malformed = setting.name == "--port" and not unknown and not "".join(setting.values).isdigit()
    return bool(_OWNED.fullmatch(setting.name)) and not malformed


def _launch_command(text: str, base: Path | None, source: str) -> tuple[list[Setting], Path | None]:
    variables: dict[str, str] = {}
    exported: dict[str, str] = {}
    launches: list[list[Setting]] = []
    for command in commands(text, source):
        words = [word.value({**os.environ, **variables}) for word in command]
        lead = list(itertools.takewhile(lambda word: not _FLAG.match(word), words))
        if any(os.path.basename(word) in ("docker", "podman") for word in lead):
            raise BadInput(f"{source} is a container's command; give the arguments after its image, with your paths")
        named = [index for index, word in enumerate(words) if _PROGRAM.fullmatch(word) and not _ASSIGNMENT.match(word)]
        # After a flag, the same word may be a value, as in --alias server.
        start = next((index for index in named if index < len(lead) or (lead and "llama" in words[index])), None)
        before = words[:start] if start is not None else lead
        assigned = {found[1]: found[2] for word in before if (found := _ASSIGNMENT.fullmatch(word))}
        program = next((word for word in before if not _ASSIGNMENT.match(word) and word not in ("export", "env")), "")
        if program == "cd" and len(words) == 2:
            base = user_path(words[1].replace(UNSET, ""), base)
        elif program in ("set", "tee", "echo", "sleep", "wait", "disown", "mkdir", "ulimit", "source"):
            continue
        elif start is not None or len(lead) < len(words):
            settings = [Setting(name, (value,)) for name, value in (exported | assigned).items()]
            launches.append(settings + settings_of(words[len(lead) if start is None else start + 1 :]))
        elif program and not launches:
            raise BadInput(f"{source} holds no flag of llama-server in {' '.join(word.typed for word in command)!r}")
        else:
            variables |= assigned
            exported |= {name: value for name, value in assigned.items() if words[0] == "export" or "LLAMA_" in name}
    if len(launches) > 1:
        raise BadInput(
            f"{source} holds {len(launches)} commands with flags; give only the one that starts llama-server"
        )
    if not launches and not exported:
        raise BadInput(f"{source} holds no flag")
    return launches[0] if launches else [Setting(name, (value,)) for name, value in exported.items()], base
