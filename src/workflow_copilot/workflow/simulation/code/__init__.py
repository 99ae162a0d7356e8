"""Simulates the code block: `block` executes it, `program` prepares its Python, and `sandbox` runs that.

The modules that begin with `page_` add what code needs to use the browser, if the world supplies one.
"""
