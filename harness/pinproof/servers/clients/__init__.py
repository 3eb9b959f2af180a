"""Typed HTTP clients. Engine dialects end here."""
