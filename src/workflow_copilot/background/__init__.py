"""What a replica does with no call to prompt it: the supervisor of its loops, the scheduler of jobs, and retention."""
