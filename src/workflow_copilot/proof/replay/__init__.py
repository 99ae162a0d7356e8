"""Judges a workflow's text against the runs that really happened. It sends nothing anywhere.

`record` reads a stored run. `trials` simulates it on the text that ran (`rerun`), and then on the new text, which gets
its answers from `memory`. `claims` compares the two and decides what may be said, and `verdicts` says that without the
run's secrets. All of that is pure. `replayer` runs it in workers, and `report` sums it up.
"""
