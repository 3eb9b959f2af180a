"""The maintainers' commands: `python -m pinproof.architectures COMMAND`. docs/architectures.md explains them."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from pinproof.errors import HOLDS, UNVERIFIED, BadInput, PinproofError
from pinproof.models.families.oracle import Oracle, recipes
from pinproof.models.families.spec import FOLDER, all_specs, spec_named, write_spec
from pinproof.results.report.families import families_by_builds
from pinproof.system.files import suggestion, user_path

# Engines are imported where they are used, so that `transformers` runs in an environment that has little but torch.


def _derive(values: argparse.Namespace) -> int:
    from pinproof.builds.pins import parse_pin
    from pinproof.models.families.derive import derive

    if (FOLDER / "specs" / f"{values.name}.toml").exists():
        raise BadInput(f"{values.name} has a spec, and specs are frozen; delete its file to derive it again")
    like, settings = spec_named(values.like), dict(values.set)
    print(write_spec(derive(values.name, like, parse_pin(values.llama).install(), settings)))
    return HOLDS


def _record(values: argparse.Namespace) -> int:
    from pinproof.builds.pins import parse_pin
    from pinproof.checks.families.record import record
    from pinproof.config.spec import Spec
    from pinproof.servers.targets.engine import Engine
    from pinproof.servers.targets.host import Host

    independent = recipes()
    if taken := [name for name in values.names if name in independent]:
        raise BadInput(f"the golden of {taken[0]} comes from transformers; use the `transformers` command")
    names = [spec_named(name).name for name in values.names] or [
        s.name for s in all_specs() if s.name not in independent
    ]
    host = Host(Spec(runtime="process", fresh_servers=True))
    engines = [Engine("llama", parse_pin(pin), host) for pin in values.llama]

    def one(name: str) -> None:
        try:
            record(spec_named(name), engines, values.stepwise)
        finally:
            host.pool.end_check(suspect=False)

    try:
        return _each(names, one)
    finally:
        host.close()


def _transformers(values: argparse.Namespace) -> int:
    known = recipes()
    if unknown := [name for name in values.names if name not in known]:
        raise BadInput(f"transformers.toml has no {unknown[0]!r}; {suggestion(unknown[0], known)}")
    oracle = Oracle(values.source)
    return _each(values.names or known, lambda name: oracle.freeze(known[name]))


def _table(values: argparse.Namespace) -> int:
    print(families_by_builds(values.reports))
    return HOLDS


def _each(names: Iterable[str], action: Callable[[str], None]) -> int:
    status = HOLDS
    for name in names:
        try:
            action(name)
            print(f"{name}: stored")
        except PinproofError as error:
            print(f"{name}: not stored: {error}")
            status = UNVERIFIED
    return status


def _setting(text: str) -> tuple[str, object]:
    key, _, value = text.partition("=")
    try:
        return key, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write KEY=JSON, such as .block_count=8, not {text!r}") from None


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m pinproof.architectures")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int], purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(run=run)
        return added

    derive = command("derive", _derive, "write a spec for a new architecture or variant")
    derive.add_argument("name", metavar="ARCHITECTURE[+VARIANT]")
    derive.add_argument("--llama", required=True, metavar="PIN", help="a build that knows it")
    derive.add_argument("--like", default="llama", metavar="SPEC", help="the spec to start from")
    derive.add_argument("--set", type=_setting, action="append", default=[], metavar="KEY=JSON")
    record = command("record", _record, "store goldens on which the given builds agree")
    record.add_argument("names", nargs="*", metavar="SPEC")
    record.add_argument("--llama", required=True, action="append", metavar="PIN")
    record.add_argument("--stepwise", action="store_true", help="evaluate the prompts a token at a time")
    oracle = command("transformers", _transformers, "store the specs and goldens of transformers.toml")
    oracle.add_argument("names", nargs="*", metavar="SPEC")
    oracle.add_argument("--source", required=True, type=user_path, help="a llama.cpp tree, for its converter")
    table = command("table", _table, "print the table of families by builds")
    table.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json")
    values = parser.parse_args(arguments)
    try:
        return int(values.run(values))
    except PinproofError as error:
        print(f"pinproof: {error}", file=sys.stderr)
        return error.exit_status


if __name__ == "__main__":
    sys.exit(main())
