"""The faults that `pinproof selftest` plants."""

from pinproof.errors import BadInput
from pinproof.faults.mutant import Mutant
from pinproof.faults.mutants import client, ik, proxy, server
from pinproof.files import suggestion

MUTANTS = {mutant.name: mutant for module in (client, server, proxy, ik) for mutant in module.MUTANTS}


def mutant_named(name: str) -> Mutant:
    if name not in MUTANTS:
        raise BadInput(f"there is no mutant {name!r}; {suggestion(name, MUTANTS)}")
    return MUTANTS[name]
