"""The one decision on what is a secret. Checks, masking, the views of runs and the risk check all rest on it.

Deciding:  names (what a secret is called), shapes (what a value looks like), fields (by the keys around it)
Free text: patterns, which also asks sentences, tables, urls and encoded (Base64); each returns tokens
Reading:   pieces (a text's scalars and comments), tree and lines (for text that is refused or broken), spans
Finding:   found.Secrets for a workflow's text, through sites; data for JSON; messages for what a user sends
Hiding:    redact.Redactor finds known secrets again, through search; `masking` puts placeholders' secrets back
"""
