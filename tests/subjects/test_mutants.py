from collections import Counter

import pytest

from pinproof.mutants import MUTANTS
from pinproof.servers.faults.mutant import GLUE, GRAMMAR_GLUE
from pinproof.system import resources
from pinproof.system.resources import PROMISES

OF_THE_CRATE = {GLUE, GRAMMAR_GLUE}
EDITING = [name for name, mutant in MUTANTS.items() if {edit.file for edit in mutant.edits} - OF_THE_CRATE]


def test_each_promise_has_four_mutants_or_more():
    counts = Counter(mutant.promise for mutant in MUTANTS.values())
    assert min(counts[promise] for promise in PROMISES) >= 4


@pytest.mark.parametrize("name", EDITING)
def test_mutant_still_applies_and_compiles(name):
    for file in {edit.file for edit in MUTANTS[name].edits} - OF_THE_CRATE:
        source = (resources.SUBJECTS / file).read_text()
        mutated = MUTANTS[name].edit(file, source)
        assert mutated != source
        if file.endswith(".py"):
            compile(mutated, file, "exec")
