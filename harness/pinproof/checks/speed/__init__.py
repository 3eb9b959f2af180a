"""Speed, always as a ratio of two things timed in turns in one run."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.speed.workloads import decoding, generation, judging, step
