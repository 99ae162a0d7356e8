"""A workflow shown in part or as a graph."""
