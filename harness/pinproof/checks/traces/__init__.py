"""Recorded traffic: storing it, capturing it and replaying it."""

# ruff: noqa: F401 - these are for suites/
from pinproof.checks.traces import replay
from pinproof.checks.traces.replies import read_reply
