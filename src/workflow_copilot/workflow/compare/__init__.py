"""Works out how two workflows differ, and whether the difference puts a secret at risk."""
