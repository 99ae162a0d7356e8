"""What the subcommands do. Each module has the name of the one in `commands` that declares them."""
