"""Runs page code on the pages that a run recorded, in a Chromium that has no network."""
