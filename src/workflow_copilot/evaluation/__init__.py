"""Measures whether the copilot does what it is asked. See docs/evaluation.md.

tasks/ holds the requests and their checks, workflows/ what they start from. runner sends a task to the service,
judge decides on the answer, and report adds up the results.
"""
