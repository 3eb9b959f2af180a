"""A tiny model of every architecture, its goldens, and the tools that maintain both."""
