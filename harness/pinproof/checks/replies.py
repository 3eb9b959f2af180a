"""Reading what a server has sent."""

# ruff: noqa: F401 - these are for suites/
from pinproof.servers.clients import jevcompat
from pinproof.servers.clients.endpoint import reading, stream_events
from pinproof.servers.clients.llama import read_completion, streamed_prediction
