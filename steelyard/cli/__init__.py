"""The `steelyard` command, one module a subcommand."""
