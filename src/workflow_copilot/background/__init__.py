"""Background work of a replica: the supervisor of its loops, the scheduler of jobs, and retention."""
