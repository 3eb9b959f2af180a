"""What the plugin leaves in pytest's config for the hooks of checks."""

from collections.abc import Callable

import pytest

from pinproof.config.spec import Spec

SPEC = pytest.StashKey[Callable[[], Spec]]()
