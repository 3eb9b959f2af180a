"""One pytest run of checks: its options, its targets, and the result of each check."""
