"""The program's entry. It looks at the system first, since much of the rest needs Linux even to load."""

import sys

from pinproof.errors import UNVERIFIED
from pinproof.system.platforms import refusal

_WITH_NO_ENGINE = ("grammar", "merge", "init", "-h", "--help", "--version")


def main() -> int:
    loads_and_needs_no_engine = sys.platform == "darwin" and set(sys.argv[1:2]) <= set(_WITH_NO_ENGINE)
    if refusal() and not loads_and_needs_no_engine:
        print(f"pinproof: {refusal()}", file=sys.stderr)
        return UNVERIFIED
    from pinproof.commands import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
