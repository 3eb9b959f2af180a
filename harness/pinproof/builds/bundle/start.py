"""What `python3 BUNDLE` runs: unpacks pinproof and its packages, and hands over. Standard library only."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pinproof.builds.bundle.archive import Bundle, read_bundle
from pinproof.errors import UNVERIFIED, CannotVerify, PinproofError


def main() -> int:
    words = sys.argv[1:]
    try:
        bundle = read_bundle(Path(sys.argv[0]).resolve())
        # The host's own packages come later on the path, and so do not count.
        search_path = os.pathsep.join(filter(None, [str(_unpacked(bundle)), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": search_path}
        pinproof = [sys.executable, "-P", "-m", "pinproof"]
        if not words or words[0].startswith("-"):
            words = ["bundle", str(bundle.path), *([] if "--install" in words else ["--run"]), *words]
        else:
            install = [*pinproof, "bundle", "--install", str(bundle.path)]
            if status := subprocess.call(install, env=environment, stdout=subprocess.DEVNULL):
                return status
        os.execve(sys.executable, [*pinproof, *words], environment)
    except (PinproofError, OSError) as error:
        print(f"pinproof: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, PinproofError) else UNVERIFIED
    except KeyboardInterrupt:
        print("pinproof: interrupted", file=sys.stderr)
        return UNVERIFIED


def _unpacked(bundle: Bundle) -> Path:
    """The folder to import from."""
    manifest, here = bundle.manifest, ".".join(platform.python_version_tuple()[:2])
    if (manifest.python, manifest.machine) != (here, platform.machine()):
        raise CannotVerify(
            f"this bundle is for Python {manifest.python} on {manifest.machine}, but {sys.executable} is Python {here} "
            f"on {platform.machine()}; pack it with --python {here} on such a processor"
        )
    usual = Path(os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache", "pinproof")
    cache = Path(os.environ.get("PINPROOF_CACHE") or usual).expanduser().absolute()
    folder = cache / "bundles" / f"python-{bundle.checksum[:12]}"
    if not folder.is_dir():
        print(f"pinproof: unpacking pinproof {manifest.pinproof} and its packages", file=sys.stderr)
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix="unpacking-"))
        try:
            for part in manifest.parts:
                if part.is_python:
                    bundle.unpack(part, draft)
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another run was quicker
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder
