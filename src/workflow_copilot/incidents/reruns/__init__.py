"""Starts an incident's runs again on the published version, each at most once and only if that repeats no write.

`batch` does one call of RerunIncident, in these steps:

1. `published` reads the version that Skyvern runs now, and `history` finds what else was tried for the same work.
2. `holds` decides which runs are held. It asks `judging` what each would do twice, which workers compute in `effects`:
   from its `inputs`, its `writes` outside the browser, its `page_code`, and the `page_evidence` of recorded pages.
3. `starting` starts each run that is not held.
4. `fitting` cuts the answer to size.

Afterwards, `following` finds out how the new runs went.
"""
