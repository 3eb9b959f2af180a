"""An acceptance covers the failure that was accepted, and no other."""

from pathlib import Path

import pytest

from pinproof.system.files import write_json
from support import check, pinproof, report


def failing(name="a", **failure):
    return check(name, "failed", failure={"kind": "wrong", "code": "lost"} | failure)


def diff(*checks, status, more=()):
    write_json(Path("old.json"), report(*(check(each["id"]) for each in checks)))
    write_json(Path("new.json"), report(*checks, pin="2"))
    return pinproof("diff", "old.json", "new.json", *more, status=status)


@pytest.mark.parametrize(
    ("accepted", "other"),
    [
        (failing(size=0), failing(size=99)),
        (failing(size=1, unit="tokens"), failing(size=2, unit="tokens")),
        (failing(code="reply: *"), failing(code="reply: garbage")),
        (failing("a[x*]"), failing("a[xy]")),
    ],
)
def test_it_covers_nothing_else(accepted, other):
    diff(accepted, status=0, more=["--accept=harmless"])

    diff(accepted, status=0)
    diff(other, status=1)


def test_it_ends_when_its_entry_is_deleted():
    write_json(Path("r.json"), report(failing() | {"outcome": "known", "known": {"reason": "once", "own": True}}))

    assert "once" not in pinproof("diff", "r.json", "r.json", status=3)


def test_failure_that_outgrows_its_entry_is_not_carried_over():
    Path("known-failures.toml").write_text('[[failure]]\nchecks = "a"\nbuilds = 1\nreason = "r"\nmax_size = 1')
    write_json(Path("old.json"), report(failing(size=1)))

    for size, status in {1: 0, 2: 3, 3: 1}.items():
        write_json(Path("new.json"), report(failing(size=size), pin="2"))
        pinproof("diff", "old.json", "new.json", status=status)
