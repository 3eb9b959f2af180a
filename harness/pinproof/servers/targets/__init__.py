"""The targets of a run: builds, the servers started from them, and the clients that checks are given."""
