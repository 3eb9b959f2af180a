"""Probes: models of a few MB whose weights are chosen so that faults show."""
