"""One file with all that a run needs, for a host with no network."""
