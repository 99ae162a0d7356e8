"""The simulator works out what a run of a workflow would do, with no browser, network or model.

`simulator` walks the blocks as Skyvern would. It computes templates, branches, loops and code itself, and asks a
`World` for everything else, such as a server's response. A test case is one kind of world, and a recorded run is
another. Whatever neither can supply is an `Unknown` value, which flows on through templates and outputs.

A simulation is right, or says that it does not know. When an unknown value could change the path or make a block fail,
that step is marked with a doubt. The walk goes on, but later steps show only one way that the run might go.
"""
