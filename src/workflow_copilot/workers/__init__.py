"""Worker processes, which do the CPU work on users' input. Keep this file empty, since every worker imports it."""
