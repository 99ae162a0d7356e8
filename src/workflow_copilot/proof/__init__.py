"""Shows what a workflow's text would do before it runs, by trying it on test cases and on stored runs.

`cases` and `replay` judge one case or one run at a time, and `pages` judges changed page code on a few runs' pages.
`batches` runs them in workers, `report` sums up their verdicts and decides what counts against the text, and `prover`
does all of that for the service.
"""
