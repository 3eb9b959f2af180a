"""`pinproof bundle`: packs what the pins need, and installs or runs that on a host with no network."""

import argparse
import os
import re
import shlex
from dataclasses import fields, replace

from pinproof.builds.bundle.archive import Bundle, read_bundle
from pinproof.builds.bundle.pack import pack
from pinproof.builds.bundle.unpack import install_bundle
from pinproof.builds.devices import CPU
from pinproof.commands.runs.attempts import run_resumably
from pinproof.config.options import Options
from pinproof.config.pins_file import find_pins, load_pins
from pinproof.config.resolve import as_given, resolve, with_its_deployment
from pinproof.errors import HOLDS, BadInput
from pinproof.results.report.terminal import table
from pinproof.system.cache import sha256_of
from pinproof.system.files import user_path
from pinproof.system.progress import say

_PYTHON = "3.12"
_OF_PACKING = ("llama", "ik", "source_only", "python")
_OF_BOTH = ("device", "pins")


def run(values: argparse.Namespace) -> int:
    if values.install and values.run:
        raise BadInput("--run installs the bundle too; leave out --install")
    _refuse_stray_options(values)
    if not (values.install or values.run):
        return _pack(values)
    bundle = read_bundle(user_path(values.file))
    return _run(bundle, values) if values.run else _install(bundle)


def _refuse_stray_options(values: argparse.Namespace) -> None:
    """An option that is ignored would promise more than is packed or run."""
    defaults = {each.name: each.default for each in fields(Options)}
    given = [name for name, value in vars(values).items() if value and value != defaults.get(name)]
    for name in (each for each in given if each not in ("command", "file", "install", "run")):
        flag = f"-{name}" if len(name) == 1 else f"--{name.removesuffix('_folder').replace('_', '-')}"
        if name in _OF_PACKING and (values.install or values.run):
            raise BadInput(f"{flag} is for packing; a bundle holds its own pins")
        if not values.run and (values.install or name not in (*_OF_PACKING, *_OF_BOTH)):
            raise BadInput(f"{flag} is for --run")


def _pack(values: argparse.Namespace) -> int:
    path, python = user_path(values.file), values.python or _PYTHON
    if not ((version := re.fullmatch(r"3\.(\d{2})", python)) and int(version[1]) >= 11):
        raise BadInput(f"bad --python {python!r}: give the host's version, 3.11 or later, such as {_PYTHON}")
    if (path.exists() and not path.is_file()) or not os.access(path.parent, os.W_OK):
        raise BadInput(f"cannot write {path}")
    spec = resolve(Options.among(vars(values)))
    if settings := _settings(values.pins):
        say(f"copy pins.toml and its files to the host too: {', '.join(settings)} cannot be packed")
    sizes = pack(path, spec.pins, spec.device, python, values.source_only, settings)
    print(table([[f"{size / 1e6:8.1f} MB", name] for name, size in sizes.items()]))
    print(f"wrote {path.name}: {path.stat().st_size / 1e6:.1f} MB, sha256 {sha256_of(path)}")
    print(f"on the host: python{python} {shlex.quote(path.name)}")
    return HOLDS


def _settings(pins_file: str | None) -> list[str]:
    file = load_pins(find_pins(pins_file))
    return [*file.settings, *file.lists]


def _install(bundle: Bundle) -> int:
    words = [word for target, pin in install_bundle(bundle).items() for word in (f"--{target}", str(pin))]
    words += [] if bundle.manifest.device == CPU.name else ["--device", bundle.manifest.device]
    print(f"installed {bundle.path.name}; this needs no network now: pinproof check {shlex.join(words)}")
    return HOLDS


def _run(bundle: Bundle, values: argparse.Namespace) -> int:
    manifest, options = bundle.manifest, Options.among(vars(values))
    if absent := [key for key in manifest.settings if key not in _settings(options.pins)]:
        raise BadInput(f"this bundle was packed beside a pins.toml that sets {absent[0]}; copy it and its files here")
    runtime = "process" if manifest.source_only and options.runtime == "auto" else options.runtime
    options = replace(options, device=options.device or manifest.device, runtime=runtime)
    spec = with_its_deployment(as_given(options, install_bundle(bundle)), options, discover=False)
    return run_resumably(spec, user_path(values.reports_folder or "reports"), bundle.checksum, values.restart)
