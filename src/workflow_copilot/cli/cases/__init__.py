"""Cases files on the command line: `testing` runs them, and `text` and `formats` report what came of it."""
