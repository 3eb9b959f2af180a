"""Import these into a test module. A check that takes `chat` then runs once for each template."""

import pytest

from pinproof.chat import templates
from pinproof.chat.rig import Chat
from pinproof.chat.templates import Template
from pinproof.targets.engine import Engine


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """`own_chat` is for checks that take many requests. It leaves out upstream's templates."""
    every = templates.shipped(metafunc.config.getoption("pinproof_profile") == "thorough")
    for name, chosen in {"template": every, "own_template": [t for t in every if t.origin != "upstream"]}.items():
        if name in metafunc.fixturenames:
            # The scope makes pytest finish with one template, and so one server, before the next.
            metafunc.parametrize(name, chosen, ids=[each.id for each in chosen], scope="session")


@pytest.fixture
def chat(engine: Engine, template: Template) -> Chat:
    return Chat(engine, template)


@pytest.fixture
def own_chat(engine: Engine, own_template: Template) -> Chat:
    return Chat(engine, own_template)
