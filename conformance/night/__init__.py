"""A night on call, on real Skyvern and Django's admin."""
