"""`workflow-copilot`, but with no check of runs' data. It is the reference for what that check costs."""

from workflow_copilot.cli import main
from workflow_copilot.runs import repository, task_steps
from workflow_copilot.runs.record import PackedRun, pack
from workflow_copilot.v1.activity_pb2 import Run


def pack_and_look(run: Run, max_bytes: int, shortened: bool) -> tuple[PackedRun, bool]:
    """Pack a run without its profile, so that it is neither compared nor learned from."""
    return pack(run, max_bytes, shortened=shortened), task_steps.may_have_steps(run)


if __name__ == "__main__":
    from benchmarks import unchecked  # Workers must be able to import the function by its name.

    if not hasattr(repository, "_pack_and_look"):
        raise SystemExit("The function that this replaces has moved")
    repository._pack_and_look = unchecked.pack_and_look
    main()
