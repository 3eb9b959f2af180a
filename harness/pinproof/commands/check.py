"""`pinproof check`: the checks on one set of pins."""

import argparse

from pinproof.commands.runs.in_pytest import check
from pinproof.commands.runs.spreading import cores, spread
from pinproof.config.options import Options
from pinproof.config.resolve import resolve


def run(values: argparse.Namespace) -> int:
    spec = resolve(Options.among(vars(values)))
    return check(spec, list_only=True) if values.list else check(spread(spec, cores()))
