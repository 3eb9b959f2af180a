"""A tiny model of each architecture, with its golden answers."""
