"""Declares the subcommands, their arguments and their help.

--help imports every module here, so they import little. A command imports its module of `actions` only when it runs.
"""
