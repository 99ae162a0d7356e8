"""The agent: the loop that calls the model, with the model's prompt and tools."""
