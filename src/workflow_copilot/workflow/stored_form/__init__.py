"""The shape in which Skyvern stores and returns a workflow, and the way there and back."""
