"""Devices and connections that fail."""

# ruff: noqa: F401 - these are for suites/
from pinproof.servers.faults.device import DeviceFault
from pinproof.servers.faults.transport import FAULTS, cut_off
from pinproof.servers.relay import json_response
from pinproof.servers.runtime.gpu import offloaded_layers
from pinproof.servers.targets.failing import PROBE, FailingDevice
