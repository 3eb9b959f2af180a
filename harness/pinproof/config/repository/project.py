"""What a repository adds to the options and pins.toml: its deployments, and what is said of its pins."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.absent import Supplier
from pinproof.config.repository.deployments.finding import discover, read_deployments
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.spec import Spec
from pinproof.system.text import plural

NO_DEPLOYMENT = "none"


def deployed_in(
    checkout: Checkout, folder: Path, named: Sequence[Path], stand_ins: Mapping[str, str], model: str | None
) -> Deployed:
    """The lines of the `named` files, or else of all below `folder`. An earlier commit need not have each file."""
    paths = [checkout.version_of(path) for path in named]
    paths = [path for path in paths if path.exists() or not checkout.commit]
    found = read_deployments(paths, checkout) if named else discover(checkout, folder)
    found.lines = list(map(Supplier(checkout, stand_ins, model).settled, found.lines))
    return found


def with_deployment(spec: Spec, found: Deployed) -> Spec:
    left_out = [each for line in found.lines for each in line.stood_in]
    left_out += [f"the variables that {line.name} gets from {each}" for line in found.lines for each in line.unread]
    left_out += [f"a script that cannot be read: {each}" for each in found.passed_over]
    way_out = f'; or leave all deployment files out, with deployment = "{NO_DEPLOYMENT}" in pins.toml'
    told = [f"{line.name} is the llama-server of {line.origin}" for line in found.lines]
    others = list(dict.fromkeys(found.others))
    told += [f"{plural(len(others), 'other service')}, not llama-server: {', '.join(others)}"] if others else []
    return replace(
        spec,
        deployed=tuple(found.lines),
        templates=tuple(dict.fromkeys([*spec.templates, *(path for line in found.lines for path in line.templates)])),
        left_out=tuple(dict.fromkeys([*spec.left_out, *left_out])),
        gaps=(*spec.gaps, *(each + way_out for each in found.unreadable)),
        sources=(*spec.sources, *told),
    )


def absence_of(name: str) -> str:
    return (
        f"{name} is not on this machine, so a probe or nothing ran in its place. Put it here, or name what stands in "
        f'for it in pins.toml: stand_ins.{json.dumps(name)} = "twin:hf:REPO:FILE", or a path, or "probe"'
    )
