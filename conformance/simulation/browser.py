"""Generates the blocks of the browser family, for the differential test."""

from conformance.simulation.workflows import Family

FAMILY: Family = {}
