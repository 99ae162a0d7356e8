"""Cases: `reading` makes a `case` of a text, which answers the simulator, and `judging` compares with `expect`."""
