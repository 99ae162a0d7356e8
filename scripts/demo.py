"""`make demo`: show one turn on a temporary copy of an example, then a replay, and then a test of page code.

The turn uses Claude if a key is set, and otherwise /fix, which needs no model.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def main() -> int:
    if os.environ.get("ANTHROPIC_API_KEY"):
        example, message = "invoices.yaml", "after the download, post each invoice to our webhook"
        print("ANTHROPIC_API_KEY is set, so this is a turn with Claude.")
    else:
        example, message = "broken.yaml", "/fix"
        print("ANTHROPIC_API_KEY is not set, so this is /fix, which needs no model. Set it to see a turn with Claude.")
    arguments = ["chat", example, message, "--yes"]
    print(f"It works on a temporary copy of examples/{example}.\n")
    print(f"$ workflow-copilot {shlex.join(arguments)}", flush=True)

    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the client, which cancels its turn.
    environment = {name: value for name, value in os.environ.items() if name != "WORKFLOW_COPILOT_SERVER"}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLES / example, folder)
        status = subprocess.call([sys.executable, "-m", "workflow_copilot", *arguments], cwd=folder, env=environment)
    if status not in (0, 3):  # 3 means that the turn ended in a question, which is fine too.
        return status
    parts = (Path(__file__).with_name(name) for name in ("demo_replay.py", "demo_pages.py"))
    return next(filter(None, (subprocess.call([sys.executable, part]) for part in parts)), 0)


if __name__ == "__main__":
    sys.exit(main())
