"""Moves a pin where it lives, and leaves every other byte of its file as it was."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinproof.builds import registry, tags
from pinproof.builds.pin import Pin
from pinproof.builds.pins.commit import COMMIT, CommitPin
from pinproof.builds.pins.image import ImagePin
from pinproof.builds.pins.stable import StablePin
from pinproof.config.repository.sites import Form, Site
from pinproof.errors import BadInput, CannotVerify
from pinproof.system.files import editing, read_text, replacing
from pinproof.system.git import git
from pinproof.system.progress import say

_VERSION = re.compile(rf"{tags.STABLE}(-b\d+-[0-9a-f]+)?|(?<![0-9a-z])b\d{{3,9}}(?![0-9a-z])")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_CHECKSUM = re.compile(r"(?i)(checksum|sha256|hash)\W{1,8}(sha256.)?[\w+/]{40}")
_GENERATED = re.compile(r"(?i)\.lock$|-lock\.")
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "utf-8"}


class NoSuchImage(CannotVerify):
    """Upstream makes images once a day, so most builds have none."""


@dataclass(frozen=True)
class Edit:
    site: Site
    version: str  # in the site's own form
    digest: str = ""

    def applied_to(self, text: str) -> str:
        """One of the site's spans."""
        if self.site.form is Form.IMAGE and not _VERSION.search(self.site.text.partition("@")[0]):
            return _DIGEST.sub(self.digest, text)
        if re.fullmatch(rf"{COMMIT}|[\d.]+\w*", text):
            return self.version.removeprefix("b") if text.isdigit() else self.version
        return _DIGEST.sub(self.digest, _VERSION.sub(self.version, text))


def edits_for(sites: Sequence[Site], pin: Pin) -> list[Edit]:
    """Raises if a site cannot hold that pin, before anything is run or changed."""
    return [_edit(site, pin) for site in sites]


def _edit(site: Site, pin: Pin) -> Edit:
    number = pin.numbered.number if isinstance(pin, StablePin) else pin.number
    if site.form is Form.PACKAGE and type(site.pin) is type(pin):
        return Edit(site, pin.value)
    if site.form in (Form.COMMIT, Form.SUBMODULE) and (isinstance(pin, CommitPin) or number):
        if not (commit := tags.commits().get(f"b{number}") if number else pin.value):
            raise BadInput(f"upstream has no tag b{number}")
        return Edit(site, commit)
    if not number or site.form not in (Form.IMAGE, Form.RELEASE, Form.VERSION, Form.LOOKALIKE):
        raise BadInput(f"{site.place} cannot be moved to {pin}; give --to a pin of the kind that it has")
    version = str(pin) if isinstance(pin, StablePin) and re.search(tags.STABLE, site.text) else f"b{number}"
    return Edit(site, version, _digest_for(site.pin, version) if isinstance(site.pin, ImagePin) else "")


def _digest_for(image: ImagePin, version: str) -> str:
    name = image.value.partition("@")[0]
    reference = _VERSION.sub(version, name) if _VERSION.search(image.tag) else f"{name}-{version}"
    try:
        digest = registry.digest_of(reference)
    except CannotVerify as error:
        if "@" in image.value:
            raise
        say(f"{str(error)[:200]}; it is taken to exist")
        return ""
    if not digest:
        raise NoSuchImage(f"there is no image {reference}")
    if "@" not in image.value and not _VERSION.search(image.tag):
        raise BadInput(f"{image.value} is a moving tag, which pins nothing; write {reference}")
    return digest


def apply(edits: Sequence[Edit], root: Path) -> list[str]:
    """Gives what the user still has to do."""
    left = []
    for name in dict.fromkeys(each.site.file for each in edits):
        mine, path = [each for each in edits if each.site.file == name], root / name
        if mine[0].site.form is Form.SUBMODULE:
            git(root, "update-index", "--cacheinfo", f"160000,{mine[0].version},{name}")
            left.append(f"{name} has moved in git's index; `git submodule update` checks it out")
        elif _GENERATED.search(name):
            left.append(f"{name} is a lock file; have its tool write it again")
        else:
            with editing(path):
                lines = _rewrite(path, mine)
            near = "\n".join(line for each in mine for line in lines[max(each.site.line - 3, 0) : each.site.line + 3])
            has_checksum = _CHECKSUM.search(_DIGEST.sub("", near))
            left += [f"the checksum near {mine[0].site.place} is still the old build's"] if has_checksum else []
    return left


def _rewrite(path: Path, edits: Sequence[Edit]) -> list[str]:
    """The spans count in text with plain line ends, so each is found again by its line and column."""
    plain, data = read_text(path), path.read_bytes()
    mark = next((each for each in _MARKS if data.startswith(each)), b"")
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", data[len(mark) :].decode(encoding := _MARKS.get(mark, "utf-8")))
    for (start, end), edit in sorted(
        ((span, each) for each in edits for span in each.site.spans), key=lambda pair: -pair[0][0]
    ):
        row, column = plain.count("\n", 0, start), start - plain.rfind("\n", 0, start) - 1
        before, after = lines[row][:column], lines[row][column + end - start :]
        if lines[row] != before + plain[start:end] + after or not re.search(r"\d", plain[start:end] + edit.digest):
            raise CannotVerify(f"{edit.site.place} has changed during the run, and was left as it is")
        lines[row] = before + edit.applied_to(plain[start:end]) + after
    with replacing(path) as stream:
        stream.buffer.write(mark + "".join(lines).encode(encoding))  # type: ignore[attr-defined]
    return lines
