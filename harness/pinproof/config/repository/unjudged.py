"""What a branch has changed that may reach llama-server, and that no launch line shows."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pinproof.config.line import LaunchLine
from pinproof.config.repository.checkout import Checkout
from pinproof.config.repository.deployments.finding import env_files_in_scope, in_scope
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.deployments.unread import Unread, changed_feeders, launchers_among, may_launch

_MOST_LISTED = 5


def unjudged(former: Deployed, found: Deployed, then: Checkout, folder: Path) -> list[Unread]:
    """One for each file."""
    now = then.present or then
    changed = [each for each in found.unread if each not in former.unread]
    seen = {each.file for each in found.unread}
    names = sorted({*in_scope(then.changed, now, folder), *env_files_in_scope(then.changed, now, folder)} - seen)
    names = [name for name in names if may_launch(name, now.text_of(name))]
    rest = [name for name in names if name not in found.read]
    # A launch line that was read, or seen, may have become one that is not.
    before = {each.file: each for each in launchers_among(rest, then)}
    for name in (name for name in rest if (now.root / name).is_file()):
        after = next(launchers_among([name], now), None)
        if not after and name in before and not name.endswith((".yaml", ".yml")):
            after = Unread.launch(name, name, now.text_of(name))
        changed += [after] if after and after != before.get(name) else []
    hidden = {name for each in found.unread for name in each.uses}
    scripts = [name for name in (*found.read, *seen) if name.endswith((".sh", ".bat", ".cmd", ".ps1"))]
    others = [name for name in rest if name not in former.read and name not in before]
    changed += changed_feeders(others, then, now, hidden | found.uses, scripts)
    changed += changed_feeders(set(names) - set(others) - before.keys(), then, now, hidden, (), is_read=True)
    changed += _new_sources(former, found)
    return list({each.file: each for each in reversed(changed)}.values())[::-1]


def _new_sources(former: Deployed, found: Deployed) -> Iterator[Unread]:
    """A line that the branch has made to take variables from what the repository does not hold."""
    before = {line.name: line.unread for line in former.lines}
    for line in found.lines:
        for source in (each for each in line.unread if each not in before.get(line.name, line.unread)):
            cause = f"{line.origin} now takes variables from {source}, which is not in the repository"
            yield Unread(line.origin.rpartition(":")[0] or line.origin, source, cause)


def gone(former: Deployed, found: Deployed) -> list[LaunchLine]:
    """The lines that a branch has removed. One with a new name is told by its model."""
    names = {line.name for line in former.lines}
    kept, models = {line.name for line in found.lines}, {line.model for line in found.lines if line.name not in names}
    return [line for line in former.lines if line.name not in kept and line.model not in models]


def refusal(changed: Sequence[Unread], ignored: Sequence[str], root: Path, folder: Path) -> str:
    """`ignored` is what the pins.toml in `folder` lists already."""
    paths = [*ignored, *(str(root / each.file) for each in changed)]
    names = json.dumps([os.path.relpath(path, folder.resolve()) for path in paths], ensure_ascii=False)
    causes = "".join(f"\n  {each.cause}" for each in changed[:_MOST_LISTED])
    return (
        f"this branch changes what pinproof cannot read:{causes}\nTo have it judged, give its flags as server_args in "
        f"pins.toml. To go on without it, put this line there:\n  ignore_unread = {names}"
    )
