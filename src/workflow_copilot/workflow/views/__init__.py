"""Shows a workflow in part, as an outline or an excerpt, or as a graph of its blocks."""
