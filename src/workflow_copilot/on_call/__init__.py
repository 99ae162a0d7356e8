"""What the service does by itself for an organization: sync its runs, explain its incidents, and draft their fixes."""
