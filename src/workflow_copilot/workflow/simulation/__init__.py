"""Works out what a run would do, with no browser, network or model."""
