"""Probe GGUFs, their reference forward pass, and users' own models."""
