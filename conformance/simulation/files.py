"""Generates the blocks of the files family, for the differential test."""

from conformance.simulation.workflows import Family

FAMILY: Family = {}
