"""Incidents: groups of runs that failed for one cause. See docs/incidents.md.

`runs/` imports `causes` and `grouping`, because storing a run groups it in the same transaction. `triage` and
`service` import `copilot/`, because they start turns.
"""
