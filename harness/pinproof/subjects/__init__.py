"""The programs under test. They use the standard library and their binding only, and nothing else of pinproof."""
