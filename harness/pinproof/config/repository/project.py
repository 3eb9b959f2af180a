"""What a repository adds to the options and pins.toml: its deployments, and what is said of its pins."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pinproof.config.pins_file import Pins
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.absent import Supplier
from pinproof.config.repository.deployments.finding import discover, env_files_in_scope, read_deployments
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.env_files import is_env_file, real_name
from pinproof.config.repository.launchers import ENGINE_VARIABLES, settings_of
from pinproof.config.spec import Spec
from pinproof.system.text import plural

NO_DEPLOYMENT = "none"
_MOST_LISTED = 5


def ignores(file: Pins, checkout: Checkout) -> Callable[[str], bool]:
    """Whether a name is a file, fits a pattern or lies in a folder of `ignore_unread`."""
    given = [checkout.name_of(Path(each)) for each in file.lists.get("ignore_unread", ())]
    return lambda name: any(name == each or name.startswith(f"{each}/") or fnmatchcase(name, each) for each in given)


def deployed_in(checkout: Checkout, folder: Path, named: Sequence[Path], file: Pins, model: str | None) -> Deployed:
    """The lines of the `named` files, or else of all below `folder`. An earlier commit need not have each file."""
    paths = [checkout.version_of(path) for path in named]
    paths = [path for path in paths if path.exists() or not checkout.commit]
    found = read_deployments(paths, checkout) if named else discover(checkout, folder)
    is_ignored = ignores(file, checkout)
    found.unread = [replace(each, is_sure=False) if is_ignored(each.file) else each for each in found.unread]
    found.lines = list(map(Supplier(checkout, file.stand_ins, model).settled, found.lines))
    found.left_out = list(_other_values(found, checkout, folder))[:_MOST_LISTED] if found.lines else []
    return found


def _other_values(found: Deployed, checkout: Checkout, folder: Path) -> Iterator[str]:
    """Names the files that may give the lines' variables other values than those that they run with."""
    patterns = [ENGINE_VARIABLES, *map(re.escape, sorted(found.uses))]
    for name in sorted({*env_files_in_scope(checkout.names, checkout, folder), *filter(is_env_file, found.read)}):
        if not (settings := settings_of(patterns, checkout.text_of(name))):
            continue
        if name not in found.read:
            yield f"{name}, which sets {settings[0][0]} and was not used"
        elif real_name(name) != name:
            yield f"values other than those in {name}"


def files_of(found: Deployed, checkout: Checkout) -> list[Path]:
    """All that was read for it."""
    names = {*found.read, *(name for each in found.unread for name in (each.file, *each.parts))}
    return [*found.files, *(checkout.root / name for name in names)]


def with_deployment(spec: Spec, found: Deployed) -> Spec:
    left_out = [*(each for line in found.lines for each in line.stood_in), *found.left_out]
    left_out += [f"the variables that {line.name} gets from {each}" for line in found.lines for each in line.unread]
    doubtful = list({each.file: each.cause for each in reversed(found.unread) if not each.is_sure}.values())[::-1]
    left_out += [f"what cannot be read: {each}" for each in doubtful[:_MOST_LISTED]]
    left_out += [f"{plural(more, 'more file')} of that kind"] if (more := len(doubtful[_MOST_LISTED:])) else []
    gaps = (
        f"{each.cause}; or leave it out, with ignore_unread = [{_quoted(each.file, spec.folder)}] in pins.toml"
        for each in found.unread
        if each.is_sure
    )
    told = [f"{line.name} is the llama-server of {line.origin}" for line in found.lines]
    others = list(dict.fromkeys(found.others))
    told += [f"{plural(len(others), 'other service')}, not llama-server: {', '.join(others)}"] if others else []
    return replace(
        spec,
        deployed=tuple(found.lines),
        templates=tuple(dict.fromkeys([*spec.templates, *(path for line in found.lines for path in line.templates)])),
        left_out=tuple(dict.fromkeys([*spec.left_out, *left_out])),
        gaps=(*spec.gaps, *dict.fromkeys(gaps)),
        sources=(*spec.sources, *told),
    )


def _quoted(name: str, folder: Path) -> str:
    """As the pins.toml in that folder would name a file of the repository."""
    return json.dumps(os.path.relpath(Checkout.around(folder).root / name, folder.resolve()), ensure_ascii=False)


def absence_of(name: str) -> str:
    return (
        f"{name} is not on this machine, so it cannot be verified. Put it here, or name what stands in for it in "
        f'pins.toml: stand_ins.{json.dumps(name)} = "twin:hf:REPO:FILE", or a path, or "probe"'
    )
