"""A user's own program, run against a build through the recorder."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.program.judging import assert_answers_as_on_old, judge_exchanges, require_a_reply, reuse_in
from pinproof.checks.program.running import run_of
