"""A turn's events: stored before they are sent, and replayed from any replica."""
