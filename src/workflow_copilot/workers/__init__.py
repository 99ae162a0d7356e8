"""Worker processes, which do all work whose cost a caller controls. Every worker imports this empty file."""
