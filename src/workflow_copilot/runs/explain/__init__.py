"""Explains in plain words how a run went. That explanation is the run's *status*. See docs/incidents.md."""
