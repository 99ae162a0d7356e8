"""Decides what is a secret, and takes secrets out of texts. Checks, views of runs and the risk check all rely on it.

A secret is found by the name beside it, by its shape, or as a repeat of one that was found. To *mask* a secret is to
put a placeholder in its place, from which it can be restored. To *redact* it is to remove it for good.

Each module imports only those before it in this list:

- `shapes` judges a value by its characters alone, and `search` finds known strings, also in Base64.
- `names` judges a value by its key and the keys around it.
- `sentences`, `tables` and `patterns` find secrets in free text, and `unparsed` in YAML that does not parse.
- `redact` removes secrets from messages and JSON data.
- `pieces` lists the scalars and comments of a workflow, and `in_workflow` finds and masks the secrets in them.
- `masking` restores the secrets in a masked workflow that has been edited.
"""
