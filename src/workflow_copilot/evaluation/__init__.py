"""Measures whether the copilot does what it is asked. See docs/choosing-a-model.md.

tasks/ holds the requests and their checks, and fixtures/ the workflows, files and pages that they start from. runner.py
sends a task to the service, judge.py decides whether the answer is right, and report.py adds up the results.
page_server.py stands in for Skyvern, with the live pages and the runs that recording.py makes up.
"""
