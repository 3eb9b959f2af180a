"""Generated inputs, and the general rules that judge them. docs/generated.md describes both."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.generated.dictating import dictate_all
from pinproof.checks.generated.drawing import seeded, turns
from pinproof.checks.generated.exploring import explore
from pinproof.checks.generated.ledger import Ledger, breach
from pinproof.checks.generated.rendering import render_all, template_folder
from pinproof.checks.generated.sdk_types import misfits
from pinproof.checks.generated.stage import flat_template, help_of, require_service, started, unexplored
from pinproof.config.line import OWN_KEY
from pinproof.models.families.golden import Prompts
from pinproof.models.probes.vocabularies import vocabulary_probe
from pinproof.oracles.cases import ADDS_UP, SAME_ANSWER
from pinproof.oracles.help_text import listed_templates
from pinproof.oracles.surface import surface
