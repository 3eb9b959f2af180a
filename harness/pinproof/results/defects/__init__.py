"""Failures that are known: upstream's defects, the builds that have them, and a user's own list."""
