"""A tiny model of every architecture, its goldens, and the tools that maintain both."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.families.cases import for_specs, spec_fixture
from pinproof.checks.families.compare import assert_within, distance
from pinproof.checks.families.serving import driving, fitted, serve
from pinproof.models.families.golden import STEPS, read_golden
from pinproof.models.families.tiny import tiny_model
