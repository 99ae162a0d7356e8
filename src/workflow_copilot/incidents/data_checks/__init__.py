"""Checks the data of each completed run as it is stored, with the pure detector in `runs.anomalies`.

The stored profiles of a workflow's runs are the record. A baseline only sums them up for one version. So whatever
changes the past, such as an erased run or a person who accepts new data, just deletes the workflow's baselines.

- `judging` compares a run with the baseline and teaches it, in the transaction that stores the run.
- `history` builds a missing baseline from the latest profiles, and `versions` says which of them still apply.
- `backlog` judges the runs that came before their history did.
- `rules` checks the run against the workflow's own `always` rules.
- `accepting` is what happens when a person says that the new data is right.
"""
