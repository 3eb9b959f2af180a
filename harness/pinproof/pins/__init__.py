"""From a pin to an installed, checksummed, cached build."""
