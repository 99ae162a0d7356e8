"""The servicers. Each checks a request's fields, calls the package that does the work, and builds the response."""
