from pathlib import Path

import pytest

from pinproof.config.branch import Branch
from pinproof.config.options import Options
from pinproof.config.resolve import as_given
from support import commit, write


@pytest.fixture
def change():
    """`change(before, after)` commits the first files, writes the second, and gives what `diff --base` compares."""

    def make(before, after, **options):
        commit(before)
        write(after)
        return Branch("HEAD", Options(**options), as_given(Options(**options), {})).change()

    assert not Path(".git").exists()
    return make
