"""`pinproof init`: a commented pins.toml, filled in from a launch line where there is one."""

import argparse
import re
from pathlib import Path

import tomlkit

from pinproof.config.line import LaunchLine
from pinproof.config.options import Options
from pinproof.config.resolve import typed_line
from pinproof.errors import HOLDS, BadInput
from pinproof.models.own import own_model
from pinproof.system import resources
from pinproof.system.outlet import publish_text

_SETTINGS = """
# A pin is a build number (9222, b9222), release:BUILD, pypi:llama-cpp-python==VERSION, crate:VERSION, bin:PATH,
# src:PATH[@REV], image:REF or url:URL.
# To hold it to a checksum too: llama = { pin = "9222", sha256 = "..." }
# Delete the ik line if you do not use ik_llama.cpp: its first build takes about 15 minutes.

# Your own stack. Paths start from this file's folder.
# server_args = "-c 8192 -fa on"        # your launch line, which is really started
# traces = "traces"                     # what `pinproof record` stored
# checks = "checks"                     # your own pytest checks
# model = "models/mine.gguf"            # or "hf:REPO[:FILE]": run the folders on it too, beside the probes
# draft_model = "models/small.gguf"
# client = "my_package.cpu:LlamaCppCPU"
# jev = "url:http://127.0.0.1:8153"     # your /v1/systemone server, in place of our proxy

# A failure outside these folders and model families is listed, and blocks nothing.
# relies_on = ["deployment", "cache"]
# families = ["llama"]

"""


def run(values: argparse.Namespace) -> int:
    path = Path("pins.toml")
    if path.exists() or path.is_symlink():
        raise BadInput("pins.toml exists already, and was left as it is")
    pins, comment, tables = resources.PINS.read_text(encoding="utf-8").partition("# Pins that differ")
    text = pins.rstrip() + "\n" + _SETTINGS + comment + tables
    if line := typed_line(Options.among(vars(values)).server_args):
        suggested = {"server_args": line.text(Path.cwd()), "relies_on": _folders(line), "families": _families(line)}
        for key, value in suggested.items():
            found = re.search(rf"^# {key} = .*", text, re.M)
            # Only the user sets anything aside.
            entry = "# " * (key != "server_args") + tomlkit.dumps({key: value}).strip()
            text = text.replace(found.group(), entry) if found and value else text
        text = re.sub("^ik = ", "# ik = ", text, flags=re.M)
        print("every check can block you; pins.toml suggests a narrower `relies_on`, as a comment")
        if names := re.findall(r"\$\{?(\w+)", line.text()):
            print(f"pins.toml holds no value of {', '.join(dict.fromkeys(names))}; each run reads the environment")
        if not line.model_is_here:
            print(f"there is no {line.model} here: set `model`, or the line cannot be verified")
    publish_text(path, text)
    print("wrote pins.toml; `pinproof doctor` says what this machine lacks, and `pinproof check` verifies the pins")
    return HOLDS


def _folders(line: LaunchLine) -> list[str]:
    """A line does not show whether clients send grammars or tools, so a server of text is taken to get both."""
    folders = ["deployment", "architectures", "wire"]
    folders += ["grammar", "cache", "rollback", "chat"] if line.generates else ["embeddings"]
    folders += ["mtp"] if line.speculates else []
    return [name for name in folders if name in resources.FOLDERS]


def _families(line: LaunchLine) -> list[str]:
    """The model's own, and those of the probes that share its code paths."""
    if not Path(line.model).is_file():
        return []
    model = own_model(line.model)
    alike = [] if model.can_cut_back else ["qwen35", "gemma3"]
    alike += ["qwen35", "glm4moe"] if model.has_next_n else []
    return list(dict.fromkeys([model.architecture, *alike]))
