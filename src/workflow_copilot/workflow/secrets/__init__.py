"""The one decision on what is a secret. Checks, masking, the views of runs and the risk check all rest on it.

Deciding:  shapes (what a value looks like), patterns (in free text), fields (by the keys around it)
Reading:   pieces (a text's scalars and comments), tree and lines (for text that is refused or broken), spans
Finding:   found.Secrets for a workflow's text, through sites; data for JSON; messages for what a user sends
Hiding:    redact.Redactor finds known secrets again, through search; `masking` puts placeholders' secrets back
"""
