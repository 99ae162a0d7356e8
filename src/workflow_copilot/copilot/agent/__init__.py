"""All that faces the model: the loop, its prompt, its tools and its budgets."""
