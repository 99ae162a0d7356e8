"""Generates the blocks of the services family, for the differential test."""

from conformance.simulation.workflows import Family

FAMILY: Family = {}
