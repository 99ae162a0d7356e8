"""Incidents: groups of runs that went wrong for one cause. See docs/incidents.md.

- `storing` stores a run. In the same transaction, `data_checks/` judges its data and `grouping` puts it in its
  incident. `runs.repository` imports this part, although `runs` is the lower package.
- `review` then decides whether an incident is over or back, by `places`, and whether its fix stands, by `fixes`.
- `triage` explains a new incident, with its `shape_changes`, and starts the turn that drafts a fix.
- `reruns/` starts an incident's runs again.
- `regrouping` groups again what an earlier release grouped. `service` has the RPCs and the jobs.
"""
