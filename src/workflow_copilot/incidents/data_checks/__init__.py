"""Checks the data of each completed run as it is stored, with the pure detector in `runs.anomalies`.

The stored profiles of a workflow's runs are the record. A baseline only sums them up for one version. So whatever
changes the past, such as an erased run or a person who accepts new data, just deletes the workflow's baselines.

- `judging` compares a run with the baseline and teaches it, in the transaction that stores the run.
- `history` builds a missing baseline from the latest profiles, and `versions` says which of them still apply.
- `backlog` judges the runs that came before their history did.
- `rules` checks the run against the workflow's own `always` rules.
- `accepting` is what happens when a person says that the new data is right.

A baseline is built from the last 100 good runs and the last 10 accepted ones. A late run is compared with those before
it, and later runs keep their verdicts. So does a run that is recorded again with the same content. Runs stored before
this check existed give the first baseline, and are not judged.

In a run that fell back, the failed code, its conditional and the model-driven blocks are left out. The blocks after
them are compared with runs in which the code worked, and teach nothing. A model writes data in its own way, so another
format, a number or flag for a text, "N/A" in an often empty field, and a field that only the code gives all pass.
"""
