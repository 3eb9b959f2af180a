"""Twins: small models that take the code paths of a user's model."""
