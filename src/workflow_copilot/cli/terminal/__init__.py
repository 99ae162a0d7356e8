"""The terminal client: a Conversation about a Document, shown on a Screen and steered from a Keyboard."""
