"""Whether a build still accepts a user's llama-server command line."""

import itertools
import re
import shlex

from pinproof.errors import BadInput
from pinproof.files import user_path
from pinproof.report.results import Json
from pinproof.runtime.instance import log_tail
from pinproof.targets.engine import Engine

_FILE_FLAGS = re.compile(r"--?.*(file|config|path|lora.*|vector.*)|-f")


def parse_line(line: str) -> list[str]:
    """The flags, without the variables and the program before them."""
    try:
        words = shlex.split(re.sub(r"\\\r?\n", " ", line))
    except ValueError as error:
        raise BadInput(f"--server-args cannot be read as a shell line: {error}") from None
    flags = list(itertools.dropwhile(lambda word: not word.startswith("-"), words))
    if not flags:
        raise BadInput("--server-args holds no flag")
    return flags


def try_line(engine: Engine, flags: list[str]) -> Json:
    """`--version` at the end makes the build parse every flag, and stop before it loads a model or opens a port."""
    words, files = list(flags), []
    for index, (flag, word) in enumerate(itertools.pairwise(flags), 1):
        if _FILE_FLAGS.fullmatch(flag) and (path := user_path(word)).exists():  # some are read while parsing
            words[index] = str(path)
            files.append(path)
    code, output = engine.context.launcher.run(engine.command((*words, "--version"), *files))
    if code == 0:
        return {"accepted": True, "message": ""}
    complaints = [line for line in output.splitlines() if re.match(r"error|.*(invalid|unknown) argument", line)]
    return {"accepted": False, "message": "\n".join(complaints[:3]) or log_tail(output, 3)}
