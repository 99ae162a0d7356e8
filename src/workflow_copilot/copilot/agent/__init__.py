"""All that faces the model: the loop, its model calls, its prompt and its tools."""
