"""The oracles that checks call directly."""

# ruff: noqa: F401 - these are for suites/
from pinproof.oracles import agreement, systemone
from pinproof.oracles.distances import answer_gap, log_odds, step_gap
from pinproof.oracles.documents import shape
from pinproof.oracles.gbnf.analysis import unbounded_whitespace
from pinproof.oracles.help_text import listed_defaults, listed_flags, listed_replacements, meanings
from pinproof.oracles.instructions import DEVICE_ERROR, SCHEMA_FAILURE, text_fault
from pinproof.oracles.prediction import common_prefix
from pinproof.oracles.schemas import schema_judge
from pinproof.oracles.systemone import assert_summary_follows
from pinproof.oracles.turns import stream_fault
from pinproof.oracles.vectors import assert_same_vector, normalised, pooled
