"""Incidents: groups of runs that failed for one cause. See docs/incidents.md.

`causes` and `grouping` lie below `runs/`, because storing a run groups it in the same transaction. `triage` and
`service` lie above `copilot/`, because they start turns.
"""
