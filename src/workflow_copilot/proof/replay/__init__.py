"""Judges a workflow's text against runs that really happened. Nothing is sent anywhere.

`record` reads a stored run. `trials` first simulates it on the text that ran. That is the baseline, and it must agree
with the record. The new text is then simulated with the baseline's `responses`, found by their `request_keys`.
`divergence` finds where the two simulations first differ, `claims` decides the verdict, and `judging` explains it
without the run's secrets.
"""
