"""What a branch has changed of all that pinproof verifies, as the two sides of a diff."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinproof.builds.devices import DEVICES
from pinproof.builds.pin import Pin
from pinproof.config.line import LaunchLine
from pinproof.config.options import Options
from pinproof.config.pins_file import Pins, find_pins, load_pins
from pinproof.config.repository.checkout import Checkout, is_secondary
from pinproof.config.repository.deployments.lines import Deployed
from pinproof.config.repository.deployments.unread import Unread, may_be_rendered
from pinproof.config.repository.images import build_of, moved_images, site_of
from pinproof.config.repository.own_checks import reach_checks
from pinproof.config.repository.pins import Move, moves, patches_of, sites_of, the_one, with_tree
from pinproof.config.repository.project import NO_DEPLOYMENT, ignores, with_deployment
from pinproof.config.repository.sites import Form, Site
from pinproof.config.repository.unjudged import gone, refusal, unjudged
from pinproof.config.resolve import deployment_of, line_in, pinned_in, spare_pins, with_checksums
from pinproof.config.spec import YOUR_TRACES, Baseline, Spec
from pinproof.config.targets import IK, KINDS, LLAMA, owner_of
from pinproof.errors import BadInput, CannotVerify
from pinproof.system import resources
from pinproof.system.files import user_path
from pinproof.system.git import commit_of, git
from pinproof.system.progress import say

_MODELS = ("model", "draft_model")
_NO_CODE = re.compile(
    r"(?i)(^|/)(readme|changelog|licen[cs]e|contributing)[^/]*$|^(docs|\.github|\.pinproof)/|/\.pinproof/"
)
_MOST_NOTES = 10
_NOT_INPUTS = {"relies_on", "families", "pinned_in", "deployment", "ignore_unread"}


@dataclass(frozen=True)
class Change:
    old: Spec
    new: Spec
    added: Sequence[str] = ()  # targets that have a pin on NEW only
    gaps: Sequence[str] = ()
    other_model: bool = False


@dataclass
class _Pair:
    """The pins of both sides, as they are gathered."""

    old: dict[str, Pin] = field(default_factory=dict)
    new: dict[str, Pin] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def _changed(old: Pins, new: Pins) -> dict[str, Pin]:
    def exactly(pin: Pin | None) -> object:
        return pin and (pin, pin.sha256)

    return {name: pin for name, pin in new.pins.items() if exactly(old.pins.get(name)) != exactly(pin)}


class Branch:
    def __init__(self, base: str, options: Options, spec: Spec) -> None:
        self.base, self._options, self._spec = base, options, spec
        self._path = find_pins(options.pins)
        self._has_file = self._path != resources.PINS or self._path == user_path("pins.toml")
        self._now = Checkout.around(spec.folder)
        if not self._now.repository:
            raise BadInput(f"--base compares two commits of a git repository, and {spec.folder} is in none")
        commit = commit_of(self._now.root, base)
        # From where the branch left the base, whose own later bumps are not its doing. A shallow clone cannot tell.
        with suppress(BadInput):
            commit = git(self._now.root, "merge-base", commit, "HEAD").strip()
        self._then = self._now.at(commit)
        self._before, self._after = self._files(spec.device.name)
        self.patches = patches_of(self._now)

    @property
    def edited_patches(self) -> list[str]:
        return [name for name in self.patches if name in self._then.changed]

    def _files(self, device: str) -> tuple[Pins, Pins]:
        if not self._has_file:
            return Pins(), Pins()
        existed = self._then.version_of(self._path).exists()
        return load_pins(self._path, device, self._then.commit) if existed else Pins(), load_pins(self._path, device)

    def change(self) -> Change | None:
        """None if the branch touches nothing of ours."""
        spec, options, pair = self._spec, self._options, _Pair()
        pair.new = _changed(self._before, self._after)
        pair.old = with_checksums(
            {name: pin for name, pin in self._before.pins.items() if name in pair.new}, self._before
        )
        gaps = self._other_lanes(pair.new)
        was, now = (self._sites(each) for each in (self._then, self._now))
        spare_pins(options, now, self._now)
        deployed = deployment_of(options, self._after, self._now, spec, discover=True)
        former = self._former_deployment()
        now_run = [*now, *(site for line in deployed.lines if not self._named and (site := site_of(line, now)))]
        if not (now_run or self._after.pins):
            raise BadInput(
                'no pin of llama.cpp was found in this repository. This line of pins.toml gives one:\n  llama = "BUILD"'
            )
        lines = {line.name: line for line in former.lines}
        kept = [(lines[line.name], line) for line in deployed.lines if line.name in lines]
        images = [each for each in moved_images(kept, was, now) if not self._named or each.new in now]
        self._add_moves(pair, [*moves(was, now, self._then), *images], was)
        old_line = spec.line and ((not options.server_args and self._former_line()) or spec.line)
        edited = [line for line in deployed.lines if lines.get(line.name) != line or self._may_be_rendered_anew(line)]
        notes = self._noted(unjudged(former, deployed, self._then, spec.folder), gaps)
        notes += [
            f"{line.name} of {line.origin}, which no longer starts llama-server" for line in gone(former, deployed)
        ]
        is_touched = edited or old_line != spec.line or self._touches_the_stack() or self._touches_own_code()
        if is_touched and not pair.new.keys() & {LLAMA.name}:
            self._add_standing_pin(pair, now_run, edited)
        if not pair.new:
            if gaps:
                raise CannotVerify("; ".join(gaps))
            notes += [f"the new image of {new.name}" for old, new in kept if old.image != new.image]
            notes += deployed.left_out if deployed.read & self._then.changed else []
            for note in notes:
                say(f"not covered: {note}")
            return None
        pair.left_out += notes
        edited += [new for old, new in kept if old.image != new.image]
        deployed.lines = self._served_by(pair, deployed.lines, edited, gaps)
        if self.patches:
            pair.left_out.append(f"your patches, which were not applied: {', '.join(self.patches[:5])}")
        new = replace(
            spec,
            pins=pair.new,
            named=tuple(pair.new),
            left_out=(*spec.left_out, *pair.left_out),
            sources=tuple(pair.sources),
        )
        new = with_deployment(new, deployed)
        old = replace(new, pins=pair.old, named=tuple(pair.old), line=old_line, gaps=())
        old = replace(old, deployed=tuple(self._counterpart(line, former.lines) for line in new.deployed))
        new = replace(new, former_line=old.main_line if old.main_line != new.main_line else None)
        brought = (name for name in KINDS if pair.new.keys() & {name, owner_of(name)})
        added = [name for name in brought if not pair.old.keys() & {name, owner_of(name)}]
        return self._with_own_models(Change(self._with_former_code(old), new, added, gaps))

    @property
    def _named(self) -> list[str]:
        return pinned_in(self._options, self._after, self._now, self._spec.folder)

    def _noted(self, unread: list[Unread], gaps: list[str]) -> list[str]:
        """Such a change is a gap, unless the user has said what their deployment is. Then it is only named."""
        spec, lists = self._spec, self._after.lists
        is_off = NO_DEPLOYMENT in (self._options.deployment or lists.get("deployment", ()))
        is_ignored, named = ignores(self._after, self._now), {self._now.name_of(path) for path in spec.deployment}
        is_searched = not (spec.deployment or spec.line or is_off)
        refused = [each for each in unread if (is_searched or each.file in named) and not is_ignored(each.file)]
        gaps += [refusal(refused, lists.get("ignore_unread", ()), self._now.root, spec.folder)] if refused else []
        return [f"what cannot be read: {each.cause}" for each in unread if each not in refused][:_MOST_NOTES]

    def _may_be_rendered_anew(self, line: LaunchLine) -> bool:
        """A named file that git does not see has no earlier version. It may have been made from any other."""
        unseen = (name for path in self._spec.deployment if (name := self._now.name_of(path)) not in self._now.names)
        is_made = any(line.origin.startswith(f"{name}:") or line.origin == name for name in unseen)
        return is_made and any(not _NO_CODE.search(name) and may_be_rendered(name) for name in self._then.changed)

    def _touches_own_code(self) -> bool:
        """A program may read any file of its repository, but its documentation."""
        spec = self._spec
        names = self._then.changed - {self._now.name_of(spec.known_file)}
        return bool(spec.commands or spec.client) and any(not _NO_CODE.search(name) for name in names)

    def _with_former_code(self, old: Spec) -> Spec:
        if not self._touches_own_code():
            return old
        root = self._then.exported()

        def former(path: Path) -> Path:
            return root / self._now.name_of(path)

        if own := old.commands:
            stored = {
                key: value
                for key, value in self._before.settings.items()
                if key in ("proxy_build", "proxy_start") and not getattr(self._options, key)
            }
            words = (
                str(former(Path(word))) if os.path.isabs(word) and former(Path(word)).exists() else word
                for word in own.program
            )
            own = replace(own, root=root, folder=former(own.folder), program=tuple(words), **stored)  # type: ignore[arg-type]
            # What the branch adds has no earlier version, and runs as it is on both builds.
            is_there = own.folder.is_dir() and all(
                (own.folder / word).exists()
                for word in own.program
                if self._now.name_of(user_path(word, old.commands.folder)) in self._then.changed
            )
            old = replace(old, commands=own) if is_there else old
        return replace(old, code_folder=former(Path.cwd())) if old.client else old

    def _sites(self, checkout: Checkout) -> list[Site]:
        named, below = self._named, Path(self._now.name_of(self._spec.folder.resolve()))
        found, own = sites_of(checkout, named), self._now.name_of(self._path)
        if not checkout.commit and (
            idle := [each for each in named if each != own and not any(one.is_named_by(each) for one in found)]
        ):
            raise BadInput(f"pinned_in: no pin of llama.cpp was found in {idle[0]}")
        if self._after.pins and not named:  # a test's or an example's counts only if there is no other
            found = [site for site in found if not is_secondary(site.file)]
        # In a folder of a larger repository, its own pins come first.
        return [site for site in found if Path(site.file).is_relative_to(below)] or found

    def _other_lanes(self, changed: dict[str, Pin]) -> list[str]:
        """With --device, the user has said which lane this run is for."""
        return [
            f"the {device} pin of {name} has changed to {pin}, and was not run; give each lane its --device"
            for device in (() if self._options.device else DEVICES)
            for name, pin in _changed(*self._files(device)).items()
            if changed.get(name) != pin
        ]

    def _add_moves(self, pair: _Pair, moved: list[Move], was: list[Site]) -> None:
        for target in (LLAMA.name, IK.name):
            mine = [each for each in moved if each.new.target == target]
            if target in pair.new:
                pair.sources.append(f"{self._path.name} pins {target}")
                if target not in pair.old and mine and mine[0].old and mine[0].old.pin:
                    pair.old[target] = mine[0].old.pin
                continue
            # pins.toml answers for what names no build.
            mine = [
                each for each in mine if each.new.pin or each.new.form is Form.TREE or target not in self._after.pins
            ]
            if mine:
                self._take(pair, the_one(mine, self._spec.device.name, "this branch moves several pins apart"), mine)

    def _take(self, pair: _Pair, move: Move, alike: Sequence[Move]) -> None:
        new, old = with_tree(move.new, self._now), move.old and with_tree(move.old, self._then)
        assert new.pin
        if old and not old.pin:
            raise BadInput(f"{old.place} pinned {old.text} before, which is no build; name both with `diff OLD NEW`")
        pair.new[new.target] = new.pin
        pair.old |= {new.target: old.pin} if old and old.pin else {}
        is_moved = old and old.text != new.text
        pair.sources.append(f"{new.place} pins {new.brief}" + (f", and pinned {old.brief}" if old and is_moved else ""))
        others = {each.new.place: each.new for each in alike if each.new.key != new.key or each.builds != move.builds}
        places = defaultdict[str, list[str]](list)
        for place, site in others.items():
            if site.form in (Form.IMAGE, Form.RELEASE) or site.build != new.build:
                places[site.brief].append(place)
        pair.left_out += [
            f"{pin} in {first}{f' and {len(rest)} more places' * bool(rest)}, which is taken to be the same build"
            for pin, (first, *rest) in places.items()
        ]

    def _add_standing_pin(self, pair: _Pair, sites: list[Site], edited: list[LaunchLine]) -> None:
        """The branch has moved no pin of llama.cpp, so both sides run the one that it has."""
        images = {line.image for line in edited}
        own = [site for site in sites if site.text in images]
        if not own and (pin := self._after.pins.get(LLAMA.name)):
            pair.new[LLAMA.name], pair.old[LLAMA.name] = pin, self._before.pins.get(LLAMA.name, pin)
            return
        standing = [Move(site, site) for site in own or sites if site.target == LLAMA.name]
        if standing := standing or [Move(site, site) for site in sites if not pair.new]:
            self._take(pair, the_one(standing, self._spec.device.name, "this repository has several pins"), ())
        elif not pair.new:
            pair.new |= self._after.pins
            pair.old |= self._before.pins

    def _served_by(
        self, pair: _Pair, lines: list[LaunchLine], edited: list[LaunchLine], gaps: list[str]
    ) -> list[LaunchLine]:
        """A line whose own image holds another build is not run on this one, if this one has a line of its own.

        If it has none, something that we have not read may put it in the place of theirs."""
        builds = {line.name: build_of(site.pin) for line in lines if (site := site_of(line)) and site.pin}
        running, changed = set(map(build_of, pair.new.values())), {line.name for line in edited}
        others = {name for name, build in builds.items() if build not in running and running & {*builds.values()}}
        apart = [line for line in lines if line.name in others]
        pair.left_out += [f"{line.name}, whose image is another" for line in apart]
        pair.sources += [f"{line.origin} runs {line.image}, so {line.name} has no checks in this run" for line in apart]
        gaps += [
            f"{line.origin} has changed too, and runs another build; give it a job of its own with --pinned-in"
            for line in apart
            if line.name in changed and not self._options.pinned_in
        ]
        return [line for line in lines if line.name not in others]

    def _former_deployment(self) -> Deployed:
        """A branch may mend what could not be read."""
        with suppress(BadInput):
            return deployment_of(self._options, self._after, self._then, self._spec, discover=True)
        return Deployed()

    def _former_line(self) -> LaunchLine | None:
        with suppress(BadInput):
            line = line_in(self._before.settings, self._then.version_of(self._path))
            return line and line.at(self._then.real)
        return None

    def _touches_the_stack(self) -> bool:
        was, now = ({**each.settings, **each.lists} for each in (self._before, self._after))
        used = [path for path in self._spec.files if path != self._spec.known_file]
        used += [Path(pin.value) for pin in self._after.pins.values() if pin.is_local]
        names = {self._now.name_of(user_path(path)) for path in used}
        is_edited = any(Path(name).is_relative_to(each) for each in names for name in self._then.changed)
        is_edited = is_edited or reach_checks(self._then.changed, self._spec.checks, self._now, self._spec.folder)
        return is_edited or any(was.get(key) != value for key, value in now.items() if key not in _NOT_INPUTS)

    @staticmethod
    def _counterpart(line: LaunchLine, former: list[LaunchLine]) -> LaunchLine:
        """By name, or else by model. A line that the branch has added runs on both builds."""
        alike = [each for each in former if each.name == line.name]
        alike += [each for each in former if each.model == line.model and each.generates == line.generates]
        is_comparable = alike and (alike[0].generates, alike[0].is_router) == (line.generates, line.is_router)
        return replace(alike[0], name=line.name, absent=()) if is_comparable else line

    def _with_own_models(self, change: Change) -> Change:
        """A branch may change the model, so each side runs its own. An option holds for both."""
        old, new, spec = change.old, change.new, self._spec
        former = {
            key: self._before.settings[key]
            for key in _MODELS
            if key in self._before.settings and not getattr(self._options, key)
        }
        old = replace(old, draft_model=spec.draft_model and former.get("draft_model", spec.draft_model))
        other_model = bool(spec.model and former.get("model", spec.model) != spec.model)
        if other_model:
            # Traces are of one model, and the old one's tolerances say nothing of the new one.
            old = replace(old, model=former["model"], traces=None, asked=tuple(set(old.asked) - {YOUR_TRACES}))
        if other_model := other_model or [each.model for each in old.deployed] != [each.model for each in new.deployed]:
            new = replace(
                new, baseline=Baseline(pins={name: str(pin) for name, pin in old.pins.items()}, is_fixed=True)
            )
        return replace(change, old=old, new=new, other_model=other_model)
