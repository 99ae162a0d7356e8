"""Measures whether the copilot does what it is asked. See docs/evaluation.md.

tasks/ holds the requests and their checks, workflows/ what they start from, and exhibits/ their files and pages.
runner sends a task to the service, judge decides on the answer, with behavior where the task has hidden_cases/, and
report adds up the results.
"""
