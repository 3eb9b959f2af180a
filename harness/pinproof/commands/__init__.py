"""The subcommands of `pinproof`."""
