"""The faults that `pinproof selftest` plants."""

import importlib
import pkgutil

from pinproof.errors import BadInput
from pinproof.servers.faults.mutant import Mutant
from pinproof.system.files import suggestion

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
MUTANTS: dict[str, Mutant] = {mutant.name: mutant for module in _MODULES for mutant in module.MUTANTS}


def mutant_named(name: str) -> Mutant:
    if name not in MUTANTS:
        raise BadInput(f"there is no mutant {name!r}; {suggestion(name, MUTANTS)}")
    return MUTANTS[name]
