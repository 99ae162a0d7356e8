"""Checks against real Skyvern, which runs in an environment of its own and is never a dependency."""
