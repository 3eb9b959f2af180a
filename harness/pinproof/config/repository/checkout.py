"""The files of a repository, as they are now or as they were at a commit."""

import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from pinproof.errors import BadInput, PinproofError
from pinproof.system import reaper
from pinproof.system.files import MAX_FILE_BYTES, read_text
from pinproof.system.git import git, git_bytes

_MENTION = re.compile(rb"llama(?<!ollama)|\.gguf|:server(-\w+)*-b\d{4}")
_HINTS = (b"llama", b".gguf", b":server-")  # which are found many times faster
_SHARED = re.compile(r"(^|/)(node_modules|\.?venv|\.env|models|[^/]*\.gguf)$")
_NEVER_READ = re.compile(
    r"(change(log|s)|history|news|readme|known-failures).*|reproduce\.sh"
    r"|.*\.(mdx?|rst|adoc|html?|css|svg|png|jpe?g|gif|webp|pdf|ipynb|gguf|bin|safetensors|so|a|zip|gz|jsonl|log|csv|sum)",
    re.I | re.S,
)
_NEVER_ENTERED = re.compile(r"/(node_modules|\.pinproof|\.?venv)/")
_FIRST_READ = 1 << 16
_SECONDARY = re.compile(
    r"(^|/)(tests?|testdata|__tests__|e2e|fixtures|examples?|samples?|docs?|demos?|archived?|gallery)/"
    r"|(^|/)test_[^/]*$|[._-](test|spec|example|sample)(\.\w+)?$",
    re.I,
)
_SUBMODULE, _LINK = "160000", "120000"


def is_secondary(name: str) -> bool:
    """Whether it is a test's or an example's."""
    return bool(_SECONDARY.search(name))


def _names(listing: bytes) -> list[str]:
    return list(filter(None, os.fsdecode(listing).split("\0")))


def files_below(root: Path) -> list[str]:
    """In a repository, those that git does not ignore."""
    if (checkout := Checkout.around(root)).repository == root:
        return checkout.names
    return sorted(str(Path(folder, name).relative_to(root)) for folder, _, names in os.walk(root) for name in names)


def _scratch() -> Path:
    reaper.watch("folder", folder := Path(tempfile.mkdtemp(prefix="pinproof-")).resolve())
    return folder


@dataclass(frozen=True)
class Checkout:
    root: Path
    repository: Path | None = None  # None for a folder that git does not know
    commit: str = ""  # if the files are not the working tree's
    changed: frozenset[str] = frozenset()  # between that commit and the working tree
    present: "Checkout | None" = field(default=None, repr=False)
    _holding: dict[re.Pattern[str], list[str]] = field(default_factory=dict, init=False, repr=False, compare=False)
    _texts: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def around(cls, folder: Path) -> "Checkout":
        with suppress(PinproofError):
            root = Path(git(folder, "rev-parse", "--show-toplevel").rstrip("\n"))
            return cls(root, root)
        return cls(folder.resolve())

    def at(self, commit: str) -> "Checkout":
        """A folder of links to what has not changed, with the rest as it was. It lasts as long as this process."""
        changed = _names(git_bytes(self.root, "diff", "--name-only", "--no-renames", "-z", commit, "--"))
        changed += _names(git_bytes(self.root, "diff", "--name-only", "--no-renames", "-z", "--cached", commit, "--"))
        changed += _names(git_bytes(self.root, "ls-files", "--others", "--exclude-standard", "-z"))
        then = replace(self, root=_scratch(), commit=commit, changed=frozenset(changed), present=self)
        folders = {str(parent) for name in changed for parent in PurePosixPath(name).parents} | {"."}
        for folder in sorted(folders):
            (then.root / folder).mkdir(exist_ok=True)
            for entry in (self.root / folder).iterdir() if (self.root / folder).is_dir() else ():
                name = str(PurePosixPath(folder, entry.name))
                # A model that nobody has committed is the same for both sides.
                is_shared = name not in then.changed or (name.endswith(".gguf") and name not in then._entries)
                if is_shared and name not in folders and name != ".git":
                    (then.root / name).symlink_to(entry)
        then._write(name for name in then.changed if then._entries.get(name, (_SUBMODULE,))[0] != _SUBMODULE)
        return then

    def _write(self, names: Iterable[str]) -> None:
        assert self.repository
        with tempfile.TemporaryDirectory(prefix="pinproof-") as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            git_bytes(self.repository, "read-tree", self.commit, variables=index)
            listing = b"\0".join(map(os.fsencode, names))
            words = ("checkout-index", "--force", "-z", "--stdin", f"--prefix={self.root}/")
            git_bytes(self.repository, *words, variables=index, given=listing)

    def exported(self, folder: str = ".") -> Path:
        """That folder with real files in place of links, for a compiler or an interpreter that would follow them."""
        if not self.present:
            return self.root / folder
        copy = replace(self, root=_scratch())
        inside = (name for name in self._entries if PurePosixPath(name).is_relative_to(folder))
        copy._write(name for name in inside if self._entries[name][0] != _SUBMODULE)
        others = git_bytes(
            self.present.root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        # Installed packages and models are shared. A program builds anything else for itself.
        shared = (name.rstrip("/") for name in _names(others))
        for name in (*filter(_SHARED.search, shared), *self.submodules):
            if (copy.root / name).parent.is_dir() and not os.path.lexists(copy.root / name):
                (copy.root / name).symlink_to(self.present.root / name)
        return copy.root / folder

    @cached_property
    def _entries(self) -> dict[str, tuple[str, str]]:
        """The mode and the object of each tracked name."""
        if not self.repository:
            return {}
        words = ("ls-tree", "-r", "-z", self.commit) if self.commit else ("ls-files", "--stage", "-z")
        rows = (row.partition("\t") for row in _names(git_bytes(self.repository, *words)))
        at = 2 if self.commit else 1
        return {name: (facts[:6], facts.split()[at]) for facts, _, name in rows}

    @cached_property
    def names(self) -> list[str]:
        """Of all files. Outside a repository, only those of the folder itself."""
        if not self.repository:
            return sorted(entry.name for entry in self.root.iterdir() if entry.is_file())
        others = b"" if self.commit else git_bytes(self.root, "ls-files", "--others", "--exclude-standard", "-z")
        tracked = (name for name, (mode, _) in self._entries.items() if mode not in (_SUBMODULE, _LINK))
        return sorted({*tracked, *_names(others)})

    @cached_property
    def submodules(self) -> dict[str, str]:
        """The commit of each, by its folder."""
        return {name: commit for name, (mode, commit) in self._entries.items() if mode == _SUBMODULE}

    @cached_property
    def trees(self) -> list[str]:
        """The folders that hold a copy of llama.cpp's source."""
        names = set(self.names)
        folders = (name.removesuffix("include/llama.h") for name in names if name.endswith("include/llama.h"))
        needed = ("CMakeLists.txt", "src/llama.cpp", "ggml/CMakeLists.txt")
        return sorted(each.rstrip("/") or "." for each in folders if all(each + part in names for part in needed))

    @cached_property
    def mentioning(self) -> dict[str, None]:
        """The files that speak of llama or of a GGUF, by their name or their text. They are in order."""
        if self.present:
            unchanged = (name for name in self.present.mentioning if name not in self.changed)
            return dict.fromkeys(sorted([*unchanged, *filter(self._mentions, self.changed & self._entries.keys())]))
        return dict.fromkeys(filter(self._mentions, self.names))

    @cached_property
    def _yaml(self) -> dict[str, str]:
        """The ASCII of each file that may be compose's or Kubernetes', in whichever encoding it was saved."""
        kept = (
            {name: text for name, text in self.present._yaml.items() if name not in self.changed}
            if self.present
            else {}
        )
        for name in self.changed if self.present else self.names:
            if name.endswith((".yaml", ".yml")) and self.is_searched(name):
                text = self._bytes_of(name).replace(b"\0", b"").decode("ascii", errors="ignore").replace("\r", "\n")
                kept |= {name: text} if re.search(r"""\n["']?(kind|services|include)\b""", f"\n{text}") else {}
        return kept

    def yaml_holding(self, pattern: re.Pattern[str]) -> list[str]:
        if pattern not in self._holding:
            self._holding[pattern] = sorted(name for name, text in self._yaml.items() if pattern.search(text))
        return self._holding[pattern]

    def is_searched(self, name: str) -> bool:
        """False for documentation, data and upstream's own source."""
        if _NEVER_READ.fullmatch(name.rpartition("/")[2]) or _NEVER_ENTERED.search(f"/{name}"):
            return False
        return not (self.trees and any(tree == "." or name.startswith(f"{tree}/") for tree in self.trees))

    def read(self, name: str) -> str:
        """Once for both sides, if it has not changed."""
        if self.present and name not in self.changed:
            return self.present.read(name)
        if name not in self._texts:
            self._texts[name] = read_text(self.root / name)
        return self._texts[name]

    def text_of(self, name: str) -> str:
        """Empty if there is no such file, or if it is no text."""
        with suppress(BadInput):
            return self.read(name) if (self.root / name).is_file() else ""
        # Such as a batch file in a Windows code page.
        data = self._bytes_of(name)
        return "" if b"\0" in data else data.decode(errors="replace").replace("\r\n", "\n")

    def _bytes_of(self, name: str) -> bytes:
        """With as few system calls as can be, since every file of the repository comes here."""
        try:
            file = os.open(f"{self.root}/{name}", os.O_RDONLY | os.O_NONBLOCK)
            try:
                if len(data := os.read(file, _FIRST_READ)) < _FIRST_READ:
                    return data
                return data + os.read(file, size) if (size := os.fstat(file).st_size) <= MAX_FILE_BYTES else b""
            finally:
                os.close(file)
        except OSError:
            return b""

    def _mentions(self, name: str) -> bool:
        if not (self.is_searched(name) and (data := self._bytes_of(name))):
            return False
        data = (name.encode(errors="replace") + data).replace(b"\0", b"").lower()  # without the zero bytes of UTF-16
        return any(map(data.__contains__, _HINTS)) and bool(_MENTION.search(data))

    def name_of(self, path: Path) -> str:
        """From the root, where it lies below that."""
        for root in (self.root, *([self.present.root] if self.present else [])):
            for each in (path, path.parent.resolve() / path.name):
                if each.is_relative_to(root):
                    return str(each.relative_to(root))
        return str(path)

    def version_of(self, path: Path) -> Path:
        """This side's version of a file of the working tree."""
        return self.root / self.name_of(path)

    def real(self, path: Path) -> Path:
        """The working tree's own path, for a file that has not changed."""
        if not (self.present and path.is_relative_to(self.root)):
            return path
        name = self.name_of(path)
        is_ours = os.path.exists(path) and Path(os.path.realpath(path)).is_relative_to(self.root)
        return path if is_ours else self.present.root / name
