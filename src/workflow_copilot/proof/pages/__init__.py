"""Judges changed page code on the pages that stored runs recorded, in a browser that has no network.

An ordinary replay cannot answer such code, and marks the run as one that needs pages. `sample` picks a few of those
runs, and has `judging` replay each again with its chain of pages. There `world` hands the code a playback of the chain,
`outputs` compares what it returns with what the run did, and `claims` decides the verdict. `site_changes` finds the
pages that are out of date, and `partial_runs` lets a partial test be replayed as far as it went.
"""
