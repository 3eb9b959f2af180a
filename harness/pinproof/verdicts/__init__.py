"""Typed results, and the one function that turns them into a verdict. Nothing here starts anything."""
