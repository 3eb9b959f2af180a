"""The specs as parameters of checks."""

from collections.abc import Callable
from typing import Any

import pytest

from pinproof.models.families.spec import FamilySpec, all_specs


@pytest.fixture(scope="module", name="spec")
def spec_fixture(request: pytest.FixtureRequest) -> FamilySpec:
    """Its scope makes pytest run a spec's checks one after another, so that they share one server."""
    return request.param


def for_specs(
    serves: str,
    quick: Callable[[FamilySpec], bool] = lambda spec: True,
    only: Callable[[FamilySpec], bool] = lambda spec: True,
) -> pytest.MarkDecorator:
    """Runs a check on each spec that serves that. Those that are not `quick` are left to the thorough profile."""

    def case(spec: FamilySpec) -> Any:
        marks = [pytest.mark.family(spec.architecture), *([] if quick(spec) else [pytest.mark.thorough])]
        return pytest.param(spec, id=spec.name, marks=marks)

    return pytest.mark.parametrize(
        "spec", [case(each) for each in all_specs() if each.serves == serves and only(each)], indirect=True
    )
