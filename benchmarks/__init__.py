"""Measurements of speed, as ratios from one run."""
