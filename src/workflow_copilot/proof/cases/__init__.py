"""Runs a workflow's test cases: `suite` runs any cases file, and `saved` keeps the cases that the service stores."""
