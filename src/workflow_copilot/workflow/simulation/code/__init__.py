"""Simulates the code block: `block` executes it, `program` prepares its Python, and `sandbox` runs that."""
