"""Notices a completed run whose data is unlike that of the workflow's earlier runs. Pure: no I/O and no model."""

from .baseline import Baseline
from .compare import MIN_RUNS, Deviation
from .faults import fingerprint
from .profile import Profile, profile_of
from .sentences import describe

__all__ = ["MIN_RUNS", "Baseline", "Deviation", "Profile", "describe", "fingerprint", "profile_of"]
