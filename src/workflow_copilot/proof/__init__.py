"""What can be shown of a text before it runs: `cases` runs its test cases, and `replay` its stored runs."""
