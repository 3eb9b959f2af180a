"""Import these into a test module. A check that takes `chat` then runs once for each template."""

import pytest

from pinproof.chat import templates
from pinproof.chat.rig import Chat
from pinproof.chat.templates import Template
from pinproof.errors import PinproofError
from pinproof.models.own import own_model
from pinproof.plugin import spec_of
from pinproof.spec.model import YOUR_TEMPLATES
from pinproof.targets.engine import Engine


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """`own_chat` is for checks that take many requests. It leaves out upstream's templates."""
    for name in {"template", "own_template"}.intersection(metafunc.fixturenames):
        cases = [
            pytest.param(each, id=each.id, marks=_marks(each, metafunc))
            for each in _templates(metafunc.config)
            if name == "template" or each.origin != "upstream"
        ]
        # The scope makes pytest finish with one template, and so one server, before the next.
        metafunc.parametrize(name, cases, scope="session")


def _marks(template: Template, metafunc: pytest.Metafunc) -> list[pytest.MarkDecorator]:
    """A template that --template names is not verified by its prompts alone: some turn must come back through it."""
    if not template.named:
        return []
    is_due = metafunc.definition.get_closest_marker("round_trip") and YOUR_TEMPLATES in spec_of(metafunc.config).asked
    return [pytest.mark.own_template(*([f"the round trip of {template.id}"] if is_due else []))]


def _templates(config: pytest.Config) -> tuple[Template, ...]:
    try:
        spec = spec_of(config)
        line = spec.line.model if spec.line and spec.line.model_is_here else None
        model = own_model(named).path if (named := spec.model or line) else None
    except PinproofError:  # the run meets the same error, and ends with it
        return templates.shipped(thorough=False)
    wanted = not spec.only or "chat" in spec.only
    yours = templates.yours(spec.templates, model, templates.arguments_of(spec.line))
    return (*yours, *templates.shipped(spec.thorough and wanted))


@pytest.fixture
def chat(engine: Engine, template: Template) -> Chat:
    return Chat(engine, template)


@pytest.fixture
def own_chat(engine: Engine, own_template: Template) -> Chat:
    return Chat(engine, own_template)
