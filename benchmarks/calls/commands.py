"""A line for each command. They are run in this order, in the scene's folder, with no server."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.calls.scene import Scene, edit, reworded
from tests.support.reruns import INVOICES
from tests.support.service import COMMAND

ANY_PORT = ["--listen", "127.0.0.1:0"]


@dataclass(frozen=True)
class Command:
    name: str
    large: str
    """What is large in the large input, with the fields of `Scale` in braces. It is empty if nothing can be."""
    limits: tuple[float, ...]
    """The most times the reference that it may take on the small input, and on the large one."""
    arguments: Callable[[Scene], list[str]]
    prints: str = ""
    """What its output must contain."""
    exit_code: int | None = 0
    """None is for a server, which is timed until it `prints`."""

    async def milliseconds(self, scene: Scene) -> float:
        program = [*COMMAND, *self.name.split(), *self.arguments(scene)]
        environment = scene.environment | {"WORKFLOW_COPILOT_API_KEY": scene.key}
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        began = time.perf_counter()
        child = await asyncio.create_subprocess_exec(
            *program, cwd=scene.folder, env=environment, stdin=asyncio.subprocess.DEVNULL, **pipes
        )
        try:
            if self.exit_code is None:
                output = await child.stdout.readuntil(self.prints.encode())
            else:
                output, _ = await child.communicate()
            taken, exit_code = (time.perf_counter() - began) * 1000, child.returncode
        finally:
            if child.returncode is None:
                child.terminate()
                await child.communicate()
        if exit_code != self.exit_code or self.prints.encode() not in output:
            raise RuntimeError(f"{self.name} exited with {exit_code}: {output.decode()[-2000:]}")
        return taken


def _new_file(scene: Scene) -> list[str]:
    return [scene.file("new.yaml", scene.text())]


def _two_files(scene: Scene) -> list[str]:
    text = scene.text()
    return [scene.file("old.yaml", text), scene.file("new.yaml", reworded(text))]


def _with_cases(scene: Scene) -> list[str]:
    scene.file("invoices.cases.yaml", scene.cases())
    return [scene.file("invoices.yaml", INVOICES)]


def _chat(scene: Scene) -> list[str]:
    text = scene.text()
    scene.model.steps = [edit(text)]
    return [scene.file("chat.yaml", text), "Use another model in the first block", "--yes"]


def _publish(scene: Scene) -> list[str]:
    return [scene.file("one.yaml", reworded((scene.folder / "one.yaml").read_text())), "--allow-warnings"]


def _push(scene: Scene) -> list[str]:
    for path in sorted((scene.folder / "account").glob("spare-*.yaml"))[:10]:
        path.write_text(reworded(path.read_text()))
    return ["account", "--allow-warnings"]


BLOCKS, RUNS, WORKFLOWS = "{blocks} blocks", "{runs} runs", "{workflows} workflows"
LONG_RUN = "a run of {blocks} blocks"
LINES = [
    Command("check", BLOCKS, (2, 3), _new_file),
    Command("convert", BLOCKS, (2, 4), _new_file, "block_type"),
    Command("diff", BLOCKS, (2, 3), _two_files, "changed", exit_code=1),
    Command("graph", BLOCKS, (2, 3), _new_file, "flowchart"),
    Command("test", "{cases} cases", (3, 5), _with_cases, "passed"),
    Command("schema", "", (3,), lambda s: [], "$schema"),
    Command("descriptors", "", (2,), lambda s: ["api.binpb"]),
    Command("eval", "", (6,), lambda s: ["--list"]),
    Command("mock-model", "", (3,), lambda s: [s.file("script.yaml", "[]"), *ANY_PORT], "http://", exit_code=None),
    Command("serve", "", (15,), lambda s: ANY_PORT, "serving", exit_code=None),
    Command("chat", BLOCKS, (20, 20), _chat, "another"),
    # Skyvern
    Command("pull", WORKFLOWS, (6, 20), lambda s: ["account"]),
    Command("status", WORKFLOWS, (6, 20), lambda s: ["account"]),
    Command("push", f"10 of {WORKFLOWS}", (6, 20), _push),
    Command("import", BLOCKS, (6, 8), lambda s: [s.in_skyvern(), "one.yaml"]),
    Command("publish", BLOCKS, (6, 10), _publish),
    Command("rollback", BLOCKS, (6, 20), lambda s: ["one.yaml", "--allow-warnings"]),
    Command(
        "releases",
        "{releases} releases of {blocks} blocks",
        (6, 15),
        lambda s: [s.big.skyvern_link.skyvern_workflow_id],
    ),
    # Runs and incidents
    Command("explain", LONG_RUN, (15, 15), lambda s: [s.long_run_id], "the model"),
    Command("add-case", LONG_RUN, (6, 12), lambda s: [s.file("c.yaml", s.chain.yaml), s.long_run_id]),
    Command("incidents", "{incidents} incidents with fixes", (5, 8), lambda s: [], "inc_"),
    Command("rerun", f"a dry run, {RUNS}", (6, 15), lambda s: [s.incident_id, "--dry-run"]),
    Command("costs", LONG_RUN, (6, 6), lambda s: [s.chain.workflow_id], "get_0"),
    # The operator's
    Command("organizations set", "", (3,), lambda s: ["other", "--draft-fixes"]),
    Command("organizations unset", "", (3,), lambda s: ["other", "draft-fixes"]),
    Command("organizations list", "", (3,), lambda s: [], "other"),
    Command("organizations usage", "", (3,), lambda s: [s.name]),
    Command("keys create", "", (3,), lambda s: ["--organization", "other"]),
    Command("keys list", "{keys} keys", (3, 3), lambda s: ["--organization", s.name]),
    Command("keys revoke", "", (3,), lambda s: [s.spare_key]),
    Command("organizations delete", "", (10,), lambda s: ["other", "--yes"]),
]
