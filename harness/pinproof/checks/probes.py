"""The probe models, and prompts that suit them."""

# ruff: noqa: F401 - these are for suites/
from pinproof.builds.upstream import upstream_file
from pinproof.checks.strategies import GOLDEN_MTP_PROMPT, filler, shortest_utf8
from pinproof.models import vocabulary
from pinproof.models.probes.embedders import WORDS, embedder
from pinproof.models.probes.named import probe, probe_adapter
from pinproof.models.probes.projector import image_url, probe_projector
from pinproof.models.probes.tokenizer import tokenizer_probe
from pinproof.models.probes.weights import POISON
from pinproof.models.vocabulary import BOS_TEXT, EMPTY_RESULTS
