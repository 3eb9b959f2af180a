"""Import these into a test module. A check that takes `chat` then runs once for each template."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pytest

from pinproof.checks.chat import templates
from pinproof.checks.chat.rig import Chat
from pinproof.checks.chat.templates import Template
from pinproof.checks.stash import SPEC
from pinproof.config.spec import YOUR_TEMPLATES
from pinproof.errors import PinproofError
from pinproof.servers.targets.engine import Engine


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """`own_chat` is for checks that take many requests. It leaves out upstream's templates."""
    for name in {"template", "own_template"}.intersection(metafunc.fixturenames):
        try:
            spec = metafunc.config.stash[SPEC]()
            shipped = templates.shipped(spec.thorough and (not spec.only or "chat" in spec.only))
        except PinproofError:  # the run meets the same error, and ends with it
            shipped = templates.shipped(thorough=False)
        cases = template_cases(metafunc, (each for each in shipped if name == "template" or each.origin != "upstream"))
        # The scope makes pytest finish with one template, and so one server, before the next.
        metafunc.parametrize(name, cases, scope="session")


def template_cases(metafunc: pytest.Metafunc, shipped: Iterable[Template]) -> list[Any]:
    """The user's own, and then these."""
    yours: tuple[Template, ...] = ()
    with suppress(PinproofError):
        yours = templates.of_the_user(metafunc.config.stash[SPEC]())
    return [pytest.param(each, id=each.id, marks=_marks(each, metafunc)) for each in (*yours, *shipped)]


def _marks(template: Template, metafunc: pytest.Metafunc) -> list[pytest.MarkDecorator]:
    """A template that --template names is not verified by its prompts alone: some turn must come back through it."""
    if not template.named:
        origins = {"yours": [pytest.mark.of_yours], "upstream": [pytest.mark.concerns("other templates")]}
        return origins.get(template.origin, []) + [pytest.mark.thorough] * (
            template.surveyed and metafunc.definition.path.parent.name == "chat"
        )
    is_due = (
        metafunc.definition.get_closest_marker("round_trip") and YOUR_TEMPLATES in metafunc.config.stash[SPEC]().asked
    )
    return [pytest.mark.own_template(*([f"the round trip of {template.id}"] if is_due else []))]


@pytest.fixture
def chat(engine: Engine, template: Template) -> Chat:
    return Chat(engine, template)


@pytest.fixture
def own_chat(engine: Engine, own_template: Template) -> Chat:
    return Chat(engine, own_template)
