"""A Skyvern account as a folder: the lock file, what differs, and taking that in either direction."""
