"""The subcommands and their arguments. Commands that need the same imports share a module."""
