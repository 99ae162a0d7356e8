"""Judges a workflow's text against runs that really happened. Nothing is sent anywhere.

`record` reads a stored run. One simulation of it on one text is a trial. `trials` first makes the baseline: the trial
on the text that ran, which must agree with the stored run. The new text is then simulated with the recorded
`responses`, which are looked up by `request_keys`. `divergence` finds where the two trials first differ, `claims`
decides the verdict, and `judging` explains it without the run's secrets.
"""
