"""Notices a completed run whose data is unlike that of the workflow's earlier runs. It uses no I/O and no model.

1. `profile` reduces a run to statistics. It finds the `fields` in each output, and `columns` counts the `forms` and
   other traits of their values.
2. A `baseline` holds what is `usual` for each field. `compare` and `swaps` find where a profile differs from that, and
   `chances` says how likely a good run is to differ as much. After a reworded prompt, only `presence` can tell.
3. `faults` gives what was found a fingerprint, and `sentences` puts it in words.

`stored` turns profiles and baselines into bytes. `incidents.data_checks` applies all this to the runs that are stored.
"""

from .baseline import Baseline
from .compare import MIN_RUNS, Deviation
from .faults import fingerprint
from .profile import Profile, profile_of
from .sentences import describe

__all__ = ["MIN_RUNS", "Baseline", "Deviation", "Profile", "describe", "fingerprint", "profile_of"]
