"""Fault injection: broken replies for the client checks, and the mutants that test the checks."""
