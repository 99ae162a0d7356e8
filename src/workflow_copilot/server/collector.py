"""Python's garbage collector, set up for a server. Every stream stands still while it runs."""

import gc


def tune_collector() -> None:
    """Call it once, when the server has started."""
    gc.freeze()  # Modules and their classes stay for good, so no collection need walk them.
    gc.set_threshold(20_000)  # At the default of 700, a burst of new turns is walked again and again.
