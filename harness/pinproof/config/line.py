"""A user's llama-server launch line, taken as they have it."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.builds.devices import Device
from pinproof.config.places import Places
from pinproof.config.script import FLAG, Start, start_in
from pinproof.config.split import shard_names
from pinproof.config.words import UNSET
from pinproof.config.written import Written, is_foreign, written
from pinproof.errors import BadInput
from pinproof.oracles.surface import surface
from pinproof.system import outlet
from pinproof.system.files import read_text, user_path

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
_PLACEMENT = (
    "-devd?|-mg|-ts|-sm|-mmdev|--((spec-draft-|mmproj-)?device(-draft)?|main-gpu|tensor-split|split-mode|rpc)"
    "|LLAMA_ARG_(DEVICE|MAIN_GPU|TENSOR_SPLIT|SPLIT_MODE|RPC)"
)
_OVERRIDES = "-otd?|--(spec-draft-)?override-tensor(-draft)?|LLAMA_ARG_OVERRIDE_TENSOR"
_A_DEVICE = r"=(CUDA|Vulkan|ROCm|SYCL|MUSA|MTL|Metal)(\d*|_Host)(?=,|$)"
_DRAFTER = (
    "-md|-mtp|-hfd|--(model-draft|spec-draft-model|spec-type|hf-repo-draft)"
    "|LLAMA_ARG_(MODEL_DRAFT|SPEC_TYPE|SPEC_DRAFT_MODEL)"
)
_SPECULATION = f"{_DRAFTER}|--(spec|draft).*|--.*-draft|LLAMA_ARG_(SPEC|DRAFT)_.*"
PRESET = "--models-preset|LLAMA_ARG_MODELS_PRESET"
_ROUTER = f"{PRESET}|--models-dir|LLAMA_ARG_MODELS_DIR"
OWN_KEY = "pinproof-test-key"
# The harness must find the server and read its log, and the server may write only in a scratch folder.
_OWNED = re.compile(
    r"--(host|port|api-prefix|ssl-(key|cert)-file|hf-token)|-hft"
    r"|--(slot-save-path|log-(file|disable|prompts-dir)|logdir|prompt-cache|lookup-cache-dynamic)|-l(c?d)"
    r"|LLAMA_(ARG_)?(HOST|PORT|API_PREFIX|SSL_(KEY|CERT)_FILE|SLOT_SAVE_PATH|LOG_(FILE|PROMPTS_DIR)|CACHE)"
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

    def paths_from(self, base: Path | None) -> list[Path]:
        known = (value for value in self.values if UNSET not in value)
        return [path for value in known for _, path in _files_in(self.name, value, base) if path.is_file()]

    def located(self, base: Path | None) -> "Setting":
        """With the files that it names made absolute. One that does not exist is left for the server to complain of."""

        def absolute(value: str) -> str:
            found = dict(_files_in(self.name, value, base))
            if value in found:
                return str(found[value])
            return "".join(str(found.get(part, part)) for part in re.split("([,:])", value))

        return Setting(self.name, tuple(map(absolute, self.values)))

    def at(self, place_of: Callable[[Path], Path]) -> "Setting":
        """With each file that it names taken from another place."""
        values = self.values
        for path in self.files:
            values = tuple(value.replace(str(path), str(place_of(path))) for value in values)
        return Setting(self.name, values)

    def on_the_cpu(self) -> "Setting | None":
        """None if all that it does is to choose among devices."""
        if re.fullmatch(_OVERRIDES, self.name):
            return Setting(self.name, tuple(re.sub(_A_DEVICE, "=CPU", value) for value in self.values))
        return None if re.fullmatch(_PLACEMENT, self.name) else self


def takes_a_file(name: str) -> bool:
    return bool(_TAKES_A_FILE.fullmatch(name)) and not _TAKES_TEXT.fullmatch(name)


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
        if FLAG.match(word) or not found:
            name, equals, rest = word.partition("=")  # upstream reads _ as - in a long flag
            found.append(Setting(name.replace("_", "-") + equals + rest if word.startswith("--") else word))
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
    api_key: str = field(default="", repr=False, compare=False)  # empty if its value is not known here
    key_setting: str = field(default="", compare=False)  # the flag or variable by which the line asks for a key
    folder: Path | None = field(default=None, compare=False)  # where it is started
    other_files: tuple[Path, ...] = field(default=(), compare=False)  # that it names, and the server is not given
    written: Written = field(default_factory=Written, compare=False, repr=False)

    # Of a line from a deployment file.
    name: str = field(default="", compare=False)
    origin: str = field(default="", compare=False)  # its file and line
    image: str = field(default="", compare=False)
    places: Places | None = field(default=None, compare=False, repr=False)
    unread: tuple[str, ...] = field(default=(), compare=False)  # sources of variables that the repository lacks
    absent: tuple[str, ...] = ()  # files that this machine lacks
    stood_in: tuple[str, ...] = ()  # those that something has replaced, as the verdict says it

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
        return not self.model or self.model.startswith(("hf:", "twin:", "probe:")) or os.path.isfile(self.model)

    @property
    def model_is_unset(self) -> bool:
        """Its name was to come from a variable or a command."""
        return self.model.startswith(("$", "`"))

    @property
    def cache_types(self) -> list[str]:
        return [value for each in self.settings if re.fullmatch(_CACHE_TYPE, each.name) for value in each.values]

    @property
    def sampler_defaults(self) -> dict[str, float]:
        """Those that its flags set in so many words, by the name of their field."""
        fields = {"--temp": "temperature", **{name: flag.field for name, flag in surface().flags.items() if flag.field}}
        given = ((each.name, each.values[0]) for each in self.settings if each.name in fields and each.values)
        return {fields[name]: float(value) for name, value in given if re.fullmatch(r"\d*\.?\d+", value)}

    @property
    def sets_threads(self) -> bool:
        return bool(self.names("-t|--threads|LLAMA_ARG_THREADS"))

    @property
    def speculates(self) -> bool:
        kinds = [each for each in self.settings if re.fullmatch(_DRAFTER, each.name)]
        return any(each.values != ("none",) for each in kinds)

    @property
    def generates(self) -> bool:
        """False for a server of embeddings or rerank scores, and for a router."""
        return not (self.is_router or self.names("--(embeddings?|rerank(ing)?)|LLAMA_ARG_(EMBEDDINGS|RERANKING)"))

    @property
    def is_router(self) -> bool:
        return not self.model and bool(self.names(_ROUTER))

    @property
    def wants_its_projector(self) -> bool:
        """A server that fetches its model from the hub also takes the projector beside it."""
        return self.model.startswith("hf:") and not self.names(
            "-mmu?|--(no-)?mmproj(-url|-auto)?|LLAMA_ARG_(NO_)?MMPROJ.*"
        )

    def with_own_key(self) -> "LaunchLine":
        """Checks need not know the user's key to show that the build wants one."""
        return replace(self, api_key=OWN_KEY) if self.key_setting else self

    def plus(self, more: "LaunchLine") -> "LaunchLine":
        keyed = more if more.key_setting else self
        both = replace(keyed, settings=self.settings + more.settings, replaced=self.replaced + more.replaced)
        both = replace(both, written=self.written.plus(more.written))
        return replace(both, model=self.model or more.model, other_files=self.other_files + more.other_files)

    def without_speculation(self) -> "LaunchLine":
        return self.without(_SPECULATION) if self.speculates else self

    def on(self, device: Device) -> "LaunchLine":
        """A run on the CPU has none of the line's devices. Its -ngl is still parsed, and then overruled."""
        if device.is_gpu:
            return self
        fitted = [each.on_the_cpu() for each in self.settings]
        changed = (each.name for each, other in zip(self.settings, fitted, strict=True) if each != other)
        replaced = (*self.replaced, *changed, *self.names(_LAYERS))
        return replace(self, settings=tuple(filter(None, fitted)), replaced=replaced)

    def at(self, place_of: Callable[[Path], Path]) -> "LaunchLine":
        """With each file that it names taken from another place."""
        model = str(place_of(Path(self.model))) if os.path.isabs(self.model) else self.model
        return replace(self, model=model, settings=tuple(each.at(place_of) for each in self.settings))

    def names(self, pattern: str) -> list[str]:
        """Its flags and variables that match."""
        return [each.name for each in self.settings if re.fullmatch(pattern, each.name)]

    def without(self, pattern: str) -> "LaunchLine":
        kept = tuple(each for each in self.settings if not re.fullmatch(pattern, each.name))
        return replace(self, settings=kept, replaced=(*self.replaced, *self.names(pattern)))

    def text(self, folder: Path | None = None) -> str:
        """A line that reads back as this one, and may be shown and stored. With `folder`, paths start from there."""
        if not self.written.is_whole:
            return self.written.text(folder)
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
    return line_of(start_in(text, base, source), base, source)


def line_of(start: Start, base: Path | None, source: str) -> LaunchLine:
    outlet.withhold((as_written := written(start, base)).withheld)
    found = [Setting(name, (value.text,)) for name, value in start.variables.items()]
    found += settings_of([word.text for word in start.words])
    base, kept, replaced, taken, key_setting = start.folder, [], [], {}, ""
    stand_ins = dict(as_written.stand_ins)
    groups = {
        name: group for group in (_MODEL, _REPOSITORY, _REPOSITORY_FILE, _MODEL_URL, _KEY, _KEY_FILE) for name in group
    }
    for setting in found:
        unknown = next((value.partition(UNSET)[2] for value in setting.values if UNSET in value), "")
        group = groups.get(setting.name)
        key_setting = setting.name if group in (_KEY, _KEY_FILE) else key_setting
        if group or is_owned(setting):
            _require_one_value(setting, source, may_be_empty=group in (None, _KEY, _KEY_FILE))
        if group and len(setting.values) == 1 and not unknown:
            taken[group] = setting.values[0]
        elif group in (_KEY, _KEY_FILE) or is_owned(setting) or _is_passed_on_unset(setting):
            replaced.append(setting.name)
        elif (name := setting.name.partition("=")[0]) in (*_KEY, "--hf-token") and not group:
            kept.append(Setting(f"{name}=redacted"))  # the build says whether it takes this spelling
        elif unknown and group:
            taken[group] = UNSET + unknown  # --model has to say which
        elif unknown or UNSET in setting.name:
            raise BadInput(f"{source}: {unknown or setting.name.partition(UNSET)[2]} has no value here; write it out")
        else:
            kept.append(setting.located(base))
            stand_ins |= _stand_ins_for(kept[-1], setting, stand_ins)
    model = taken.get(_MODEL, "")
    model = model if model.startswith(("hf:", UNSET)) or not model else str(user_path(model, base))
    stand_ins |= {model: stand_ins[taken[_MODEL]]} if taken.get(_MODEL) in stand_ins else {}
    if _REPOSITORY in taken:
        repository, _, tag = taken[_REPOSITORY].partition(":")
        model = ":".join(["hf", repository, *filter(None, [taken.get(_REPOSITORY_FILE, tag)])])
    key = taken.get(_KEY, "").partition(",")[0]
    if _KEY_FILE in taken:
        keys = user_path(taken[_KEY_FILE], base)
        key = key or (next(iter(read_text(keys).split()), "") if keys.is_file() else "")
        replaced += [each.name for each in found if each.name in _KEY_FILE]
    model = model or taken.get(_MODEL_URL, "")
    model = model.partition(UNSET)[2] or model
    others = (*start.sourced, *(path for each in found if each.name in replaced for path in each.paths_from(base)))
    withheld = {**as_written.withheld, **({key: outlet.HIDDEN} if key and _KEY_FILE in taken else {})}
    outlet.withhold(withheld, [*as_written.credentials, key])
    as_written = replace(
        as_written, stand_ins=stand_ins, withheld=withheld, is_whole=as_written.is_whole and not key_setting
    )
    return LaunchLine(tuple(kept), model, tuple(dict.fromkeys(replaced)), key, key_setting, base, others, as_written)


def _is_passed_on_unset(setting: Setting) -> bool:
    """A stored line has NAME="$NAME" for another program's variable, which the engine can do without."""
    return not setting.is_flag and is_foreign(setting.name) and setting.values == (f"{UNSET}${setting.name}",)


def _stand_ins_for(located: Setting, typed: Setting, stand_ins: dict[str, str]) -> dict[str, str]:
    lead = "" if typed.is_flag else f"{typed.name}="
    pairs = zip(located.values, typed.values, strict=True)
    return {lead + new: stand_ins[lead + old] for new, old in pairs if lead + old in stand_ins}


def _require_one_value(setting: Setting, source: str, may_be_empty: bool) -> None:
    """We take this setting out of the line, so the server cannot complain of the words after it."""
    if stray := setting.values[0 if setting.name == "--log-disable" else 1 :]:
        cause = "has no value here; write it out" if UNSET in stray[0] else f"follows {setting.name}, and is no flag"
        raise BadInput(outlet.cleared(f"{source}: {stray[0].rpartition(UNSET)[2]} {cause}"))
    if not may_be_empty and not "".join(setting.values).strip():
        raise BadInput(f"{source}: the value of {setting.name} is empty; is a variable unset?")


def is_owned(setting: Setting) -> bool:
    """A port that is no number stays in the line, so that the build refuses it as it would in production."""
    malformed = setting.name == "--port" and not re.fullmatch(rf"\d+|.*{UNSET}.*", "".join(setting.values[:1]))
    return bool(_OWNED.fullmatch(setting.name)) and not malformed
