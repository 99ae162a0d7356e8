"""`workflow-copilot releases`."""

from typing import Annotated

import typer

from workflow_copilot.cli.account.sending import flag_value
from workflow_copilot.cli.account.targets import TargetArgument, find_target
from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.linking import describe, run_on_files, say
from workflow_copilot.cli.running import DatabaseOption
from workflow_copilot.text import one_line
from workflow_copilot.v1.account_pb2 import ListReleasesRequest, Release

app = typer.Typer()


@app.command()
def releases(
    workflow: TargetArgument,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many to show.")] = 20,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List a workflow's versions in Skyvern, newest first: what changed, who published it, and when."""

    async def main() -> None:
        request = ListReleasesRequest(skyvern_workflow_id=find_target(workflow).skyvern_id, page_size=limit)
        async with connect(server, database) as client:
            page = await client.account.ListReleases(request)
        for release in page.releases:
            say(_headline(release))
            for change in release.changes:
                say(f"  {describe(change)}")

    run_on_files(main)


def _headline(release: Release) -> str:
    parts = [f"version {release.skyvern_version}"]
    if release.HasField("create_time"):
        parts.append(f"{release.create_time.ToDatetime():%Y-%m-%d %H:%M} UTC")
    if not release.version:
        parts.append("not through this service")
    parts += [release.actor, release.key_id and f"key {release.key_id}"]
    parts.append(f"back to {release.restored_skyvern_version}" if release.restored_skyvern_version else "")
    parts.append(f"allowed {', '.join(map(flag_value, release.overridden))}" if release.overridden else "")
    return "  ".join(filter(None, [*parts, one_line(release.note, 200)]))
