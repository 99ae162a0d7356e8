"""Incidents: groups of runs that failed for one cause. See docs/incidents.md."""
