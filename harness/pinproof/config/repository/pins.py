"""The pins of a repository, and which of them a branch has moved."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pinproof.builds.pins.commit import CommitPin
from pinproof.builds.pins.source import SourcePin
from pinproof.config.repository.build_arguments import sites_of_builds
from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.env_files import or_its_example, real_name
from pinproof.config.repository.sites import Form, Site, names_ik
from pinproof.config.repository.spotting import sites_in
from pinproof.errors import BadInput, PinproofError
from pinproof.system.git import git, git_bytes

_PATCHED = re.compile(rb"^\+\+\+ \S*(llama\.cpp/|src/llama|ggml/src/|tools/(server|mtmd)/|common/\w+\.cpp)", re.M)
_MOST_LISTED = 8


@dataclass(frozen=True)
class Move:
    old: Site | None  # None if the branch has added it
    new: Site

    @property
    def builds(self) -> tuple[str, str]:
        return self.old.build if self.old else "", self.new.build


def sites_of(checkout: Checkout, named: Sequence[str] = ()) -> list[Site]:
    """With `named`, those that it names. Tests and examples count only in a repository with no other pin."""
    files = [name.partition("#")[0] for name in named]
    found = [*_submodules(checkout), *(Site(tree, 0, "", Form.TREE, "a copy", None) for tree in checkout.trees)]
    readable = [name for name in files or checkout.mentioning if (checkout.root / name).is_file()]
    found += [site for name in readable if named or not is_secondary(name) for site in _in_file(checkout, name)]
    found = _with_build_arguments(found, checkout)
    if not (named or any(site.form < Form.WRAPPER for site in found)):
        found += [site for name in filter(is_secondary, readable) for site in _in_file(checkout, name)]
    distinct = {(site.file, site.spans): site for site in reversed(found)}.values()
    chosen = (site for site in distinct if not named or any(map(site.is_named_by, named)))
    return sorted(chosen, key=lambda site: (site.form, site.file, site.line))


def _with_build_arguments(found: list[Site], checkout: Checkout) -> list[Site]:
    given, in_use, built = list[Site](), set[tuple[str, str]](), set[str]()
    for dockerfile, sites in sites_of_builds(checkout):
        built.add(dockerfile)
        in_use |= {(site.file, site.text) for site in sites}
        given += [site for site in sites if not is_secondary(real_name(site.file))]
    own = (replace(site, is_default=site.file in built and (site.file, site.text) not in in_use) for site in found)
    # The same text may have been spotted without its Dockerfile, which says more of it.
    places = {(site.file, site.line) for site in given if site.file not in built}
    return [*(site for site in own if (site.file, site.line) not in places), *given]


def _in_file(checkout: Checkout, name: str) -> list[Site]:
    settings = checkout.name_of(or_its_example((checkout.root / name).with_name(".env")))
    if PurePosixPath(name).name == "pins.toml" or name.endswith((".patch", ".diff")):
        return []
    try:
        has_settings = (
            (checkout.root / settings).is_file() and settings != name and ("compose" in name or "/" not in name)
        )
        beside = (settings, checkout.read(settings)) if has_settings else None
        return sites_in(name, checkout.read(name), beside)
    except BadInput:
        if re.search(r"\.(ya?ml|json|toml|env|cmake|txt|sh)$|Dockerfile|Makefile", name) and name in checkout.changed:
            raise
        return []  # it is no text, or is the same on both sides


def _submodules(checkout: Checkout) -> Iterator[Site]:
    if not (checkout.submodules and (listing := checkout.root / ".gitmodules").is_file()):
        return
    rows = git_bytes("/", "config", "-z", "--file", str(listing), "--list").decode(errors="replace").split("\0")
    settings = dict(row.partition("\n")[::2] for row in rows)
    for key, folder in settings.items():
        address = settings.get(key.removesuffix("path") + "url", "")
        found = re.search(r"(?:([\w.-]+)[/:])?([\w-]+)/([\w.-]*llama[._-]cpp[\w-]*?)(\.git)?/?$", address)
        if key.endswith(".path") and folder in checkout.submodules and found and "python" not in found[3]:
            is_upstream = found[2] in ("ggml-org", "ggerganov") and found[3] == "llama.cpp"
            fork = (
                ""
                if is_upstream
                else f"https://{found[1] if '.' in (found[1] or '') else 'github.com'}/{found[2]}/{found[3]}"
            )
            commit, clone = checkout.submodules[folder], (checkout.present or checkout).root / folder
            pin = CommitPin(commit, fork=fork, checkout=clone)
            yield Site(folder, 0, "", Form.SUBMODULE, commit, pin, is_ik=names_ik(address))


def with_tree(site: Site, checkout: Checkout) -> Site:
    """A copy of llama.cpp's source is laid out only once it is needed."""
    return replace(site, pin=SourcePin(str(checkout.exported(site.file)))) if site.form is Form.TREE else site


def moves(before: Sequence[Site], after: Sequence[Site], then: Checkout) -> list[Move]:
    """Sites are paired by what stays the same in them, as a branch may also rename a file or reorder its entries."""
    old, new = list(before), [_as_checked_out(site, before) for site in after]
    likenesses = (
        lambda site: (site.file, site.key, site.owner, site.text),
        lambda site: (site.file, site.key, site.owner),
        lambda site: (site.file, site.key, site.text),
        lambda site: (site.file, site.key),
        lambda site: (site.target, site.text),
        lambda site: (site.target, site.file, site.form),
        lambda site: (site.target, site.form),
        lambda site: (site.target, site.form < Form.WRAPPER),
    )
    pairs = []
    for likeness in likenesses:
        for site in list(new):
            if match := next((each for each in old if likeness(each) == likeness(site)), None):
                pairs.append(Move(match, site))
                old.remove(match)
                new.remove(site)
    # One more place with a build that was pinned already moves nothing.
    known = {site.build for site in before}
    added = [Move(None, site) for site in new if site.build not in known and site.form is not Form.LOOKALIKE]
    moved = [each for each in pairs if each.old and (each.old.text != each.new.text or _is_edited(each.new, then))]
    return sorted([*moved, *added], key=lambda each: (each.new.form, each.new.file, each.new.line))


def _is_edited(site: Site, then: Checkout) -> bool:
    return site.form is Form.TREE and any(PurePosixPath(name).is_relative_to(site.file) for name in then.changed)


def _as_checked_out(site: Site, before: Sequence[Site]) -> Site:
    """A submodule may have been moved, and not yet staged."""
    pin = site.pin
    if isinstance(pin, CommitPin) and pin.checkout and (pin.checkout / ".git").exists() and site in before:
        with suppress(PinproofError):
            commit = git(pin.checkout, "rev-parse", "HEAD").strip()
            return replace(site, text=commit, pin=replace(pin, value=commit))
    return site


def the_one(candidates: Sequence[Move], device: str, problem: str) -> Move:
    """The move that stands for all of them. A form with no build number is taken to follow one that has it."""
    sure = [each for each in candidates if each.new.form < Form.WRAPPER] or candidates
    sure = [each for each in sure if not each.new.is_default] or sure
    sure = [each for each in sure if each.old] or sure
    numbered = [each for each in sure if each.new.pin and each.new.pin.number]
    rivals = numbered or [each for each in sure if each.new.form == sure[0].new.form]
    rivals = sorted(rivals, key=lambda each: (each.new.form, device not in each.new.key.lower()))
    if len({each.builds for each in rivals}) > 1:
        raise BadInput(_ambiguous(rivals, problem))
    if not (site := rivals[0].new).pin and site.form is not Form.TREE:
        cause = f"{site.key} {site.text} does not say which llama.cpp it holds"
        cause = cause if site.form is Form.WRAPPER else f"{site.text} is no build that pinproof can name"
        raise BadInput(
            f"{site.place}: {cause}. This line of pins.toml settles it, with that build's number or commit:\n"
            f'  {site.target} = "BUILD"'
        )
    return rivals[0]


def _ambiguous(rivals: Sequence[Move], problem: str) -> str:
    sites = list({(each.new.place, each.new.text): each.new for each in rivals}.values())

    def name_of(site: Site) -> str:
        """The shortest that fits no other."""
        names = (site.file, f"{site.file}#{site.key}", f"{site.file}#{site.owner}")
        return next((name for name in names if sum(each.is_named_by(name) for each in sites) == 1), names[-1])

    rows = dict.fromkeys(
        f"  {name_of(each.new)}, line {each.new.line}: {f'{each.old.text} -> ' if each.old else ''}{each.new.text}"
        for each in rivals[:_MOST_LISTED]
    )
    name = name_of(sites[0])
    settle = f"This line of pins.toml settles it, or the option --pinned-in:\n  pinned_in = {json.dumps(name)}"
    return "\n".join([f"{problem}:", *rows, settle])


def patches_of(checkout: Checkout) -> list[str]:
    found = []
    for name in (name for name in checkout.names if name.endswith((".patch", ".diff")) and not is_secondary(name)):
        with suppress(OSError):
            if re.search(r"(?i)(?<!o)llama", name) or _PATCHED.search((checkout.root / name).read_bytes()):
                found.append(name)
    return found
