"""How two workflows differ, and whether the difference puts a secret at risk."""
