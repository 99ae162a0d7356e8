"""Checks a workflow's `always` rules on real runs: as they were `recorded`, and as `replayed` on a new text."""
