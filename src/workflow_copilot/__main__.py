"""Runs the command line, for `python -m workflow_copilot`."""

from workflow_copilot.cli import main

if __name__ == "__main__":
    main()
