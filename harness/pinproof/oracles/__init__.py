"""Judges of outputs. Pure: no I/O, and no code shared with a subject."""
