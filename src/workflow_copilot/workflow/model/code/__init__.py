"""Works out what the Python of a code block does, without running it. The checks and the simulator share it.

- `given_names` is the table of what Skyvern gives code, and `refusals` finds what makes it refuse code outright.
- `syntax` parses code that may hold templates.
- `variables` says which variable each name means, and `control_flow` what happens on every path.
- `faults` finds undefined names and misused credentials, `input_paths` what the code reads in its inputs, and
  `results` the shape of what it returns. These build on `variables`, and ignore the order of statements.
- `page` follows Playwright's objects through the statements in order, and `page_faults` searches that for misuse.
  Their modules are slow to import, so they are imported only for code that needs them.

The rules that report all this are `code`, `code_names`, `code_credentials` and `page_code` in `checks.rules`.
`simulation.code` runs code, and `compare.code_hosts` finds the hosts that it contacts.
"""
