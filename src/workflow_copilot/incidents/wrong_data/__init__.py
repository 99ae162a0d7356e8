"""Notices a completed run whose data is unlike that of the workflow's earlier runs. Pure: no I/O and no model."""

from .baseline import Baseline, fingerprint
from .compare import MIN_RUNS, Deviation
from .profile import Profile, profile_of
from .sentences import describe

__all__ = ["MIN_RUNS", "Baseline", "Deviation", "Profile", "describe", "fingerprint", "profile_of"]
