"""A plain build number: conda-forge's package, or else upstream's archive, or else the tag's source."""

from dataclasses import dataclass, replace
from pathlib import Path

from pinproof.builds import archives, conda, tags, trees
from pinproof.builds.devices import CUDA, DEVICES
from pinproof.builds.download import Unreachable
from pinproof.builds.pin import Build, Freight
from pinproof.builds.pins.release import ReleasePin
from pinproof.builds.vulkan import LAVAPIPE_ENTRY
from pinproof.errors import BadInput, CannotVerify, PinproofError
from pinproof.system.cache import cache_root, is_cached
from pinproof.system.progress import say


@dataclass(frozen=True)
class NumberPin(ReleasePin):
    prefix, spelling = "", "a build number (9222, b9222)"

    @property
    def source_name(self) -> str:
        return f"sources/llama-b{self.value}"

    def is_from_conda(self, device: str) -> bool:
        """What is installed decides first, so that a warm cache needs no network."""
        if self.cuda and DEVICES[device].backend == CUDA.backend:
            return False
        if is_cached(conda.entry_name(self.value, device)):
            return True
        try:
            return not self.is_released_here(device) and conda.has_build(self.value, device)
        except CannotVerify:
            if is_cached(self.source_name):  # as a source-only bundle leaves it
                return False
            raise

    def fetch(self, device: str) -> Build:
        if self.is_from_conda(device):
            return conda.install_llama(self, device)
        try:
            return self._from_upstream(device)
        except (archives.NotPublished, Unreachable) as absent:
            nearest = sorted(conda.published_builds(device), key=lambda number: abs(number - int(self.value)))[:3]
            raise BadInput(
                f"bad pin {self}: conda-forge has no such {device} build of llama.cpp, and {absent}. "
                f"The nearest builds are {', '.join(map(str, sorted(nearest)))}"
            ) from None

    def _from_upstream(self, device: str) -> Build:
        had_source, obstacle = is_cached(self.source_name), archives.why_unfit(DEVICES[device], self.cuda)
        source = archives.tag_source(self.source_name, self.value)
        # A pin that is held to the source's checksum stays with it when the archives appear.
        if not obstacle and self.sha256 != source.facts["sha256"]:
            found = archives.archive_build(self, DEVICES[device], source, self.cuda, may_be_offline=had_source)
            if isinstance(found, Build):
                return found
            obstacle = found
        if obstacle:
            say(f"b{self.value} comes from its source, as {obstacle}")
        built = trees.build_tree(self, archives.tree_in(source), device, f"release source {source.facts['file']}")
        return replace(built, identity=self.value, checksum=source.facts["sha256"])

    def is_compiled(self, device: str) -> bool:
        try:
            return not self.is_from_conda(device) and bool(archives.why_unfit(DEVICES[device], self.cuda))
        except PinproofError:  # `state` says so
            return False

    def state(self, device: str) -> str:
        if self.is_from_conda(device):
            return "in the cache" if is_cached(conda.entry_name(self.value, device)) else "will come from conda-forge"
        if obstacle := archives.why_unfit(DEVICES[device], self.cuda):
            return f"compiled from its tag, as {obstacle}"
        if is_cached(self.source_name) and not self.is_released_here(device):
            return "its source is in the cache, and is compiled unless upstream's archive can be had"
        return super().state(device)

    def known_as(self, given: str) -> str:
        return ""

    def how_to_obtain(self, build: Build | None, device: str) -> str:
        if not (build and build.origin.startswith(conda.CHANNEL)):
            return super().how_to_obtain(build, device)
        variant = f"llama.cpp={build.identity}={DEVICES[device].package}*"
        steps = f"micromamba create -p llama -c conda-forge '{variant}', then put llama/bin on the PATH"
        software = f"; micromamba create -p {Path(LAVAPIPE_ENTRY).name} -c conda-forge mesa-lavapipe, in this folder"
        return steps + software * DEVICES[device].in_software

    @classmethod
    def published(cls, device: str, releases: bool) -> list[int]:
        return sorted({*conda.published_builds(device), *(tags.tagged_builds() if releases else ())})

    def freight(self, device: str, source_only: bool) -> Freight:
        if not source_only and self.is_from_conda(device):
            return Freight(build=self.install(device), is_compiled=False)
        build = None if source_only else self.install(device)
        checksum = archives.tag_source(self.source_name, self.value).facts["sha256"]
        if not build and self.sha256 not in ("", checksum):
            raise BadInput(f"{self} is held to a sha256 that is not its source's, which is {checksum}")
        is_archive = build and build.root == cache_root() / archives.archive_name(self.value, device, self.cuda)
        return Freight((self.source_name,), build, is_compiled=not is_archive)
