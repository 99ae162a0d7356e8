"""The terminal client of `chat`. A Conversation about a Document is shown on a Screen, with input from a Keyboard."""
