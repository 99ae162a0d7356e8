"""Notices a completed run whose data is unlike that of the workflow's earlier runs. It uses no I/O and no model.

1. `profile` reduces a run to statistics. It finds the `fields` in each output, and `columns` counts the `forms` and
   other traits of their values.
2. A `baseline` holds what is `usual` for each field. `compare` and `swaps` find where a profile differs from that, and
   `chances` says how likely a good run is to differ as much. After a reworded prompt, only `presence` can tell.
3. `faults` gives what was found a fingerprint, and `sentences` puts it in words.

`stored` turns profiles and baselines into bytes. `incidents.data_checks` applies all this to the runs that are stored.

A *field* is a path in a block's output, over all rows and passes. Rows may be objects, lists or a table keyed by id,
also as JSON inside text. An HTTP block's request counts. Skyvern's own fields, a loop's own output and output that was
cut short do not. Only runs that had a field count towards its history. One that is empty more than 2% of the time is
reported only when 90% of a run's values are. A new branch, or a new value of an input that has had few, may bring
another size or format, which then holds for that value alone. A list as long as an input says is never too short.

Shares (of empty, repeated or differently formed values) get their chance from a beta-binomial distribution, with the
correlation within a run estimated from the history. Magnitudes get it from Student's t on each run's mean logarithm,
and row counts from Student's t on the square root. A swap gets the product of both fields' chances, or a likelihood
ratio. However many rows agree, the chance has a floor that falls only with the number of good runs, since a whole run
can differ for one reason.

No value is kept. Texts are hashed into 64 buckets, inputs into 1,024 and other keys into 4,096. Field names are kept if
they look like identifiers or all rows share them, which includes lower-case names that are a small object's keys.
"""

from .baseline import Baseline
from .compare import MIN_RUNS, Deviation
from .faults import fingerprint
from .profile import Profile, profile_of
from .sentences import describe

__all__ = ["MIN_RUNS", "Baseline", "Deviation", "Profile", "describe", "fingerprint", "profile_of"]
