"""Says what each block of a workflow costs, and whether it always does the same.

`report` is the way in. It gets a `measure` of each run, with `fingerprints` of its actions, and `blocks` sums
them up. `totals` adds blocks together, and `text` words the result.
"""
