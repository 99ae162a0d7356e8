"""Workflows, with their versions, titles and saved cases, and the versions that their copies in Skyvern have had."""

from dataclasses import dataclass
from typing import Protocol

from workflow_copilot.errors import ServiceError, not_found
from workflow_copilot.store import event_log, organizations
from workflow_copilot.store.database import Row, Tx, new_id, now_micros, timestamp
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, WorkflowChanged
from workflow_copilot.v1.workflow_pb2 import SkyvernLink, VersionSource, Workflow
from workflow_copilot.workflow.simulation.cases.rules import may_have_rules

_COLUMNS = "w.id, w.external_id, w.skyvern_link, w.create_time, w.update_time, v.version, v.origin"
_NOT_FROM_A_FILE = (
    VersionSource.VERSION_SOURCE_ACCEPT,
    VersionSource.VERSION_SOURCE_AUTO_ACCEPT,
    VersionSource.VERSION_SOURCE_RESTORE,
)
_JOINED = "workflows w JOIN workflow_versions v ON v.workflow_id = w.id"


def _workflow(row: Row, yaml: bytes = b"") -> Workflow:
    workflow = Workflow.FromString(row["origin"])
    workflow.workflow_id, workflow.version = row["id"], row["version"]
    workflow.external_id, workflow.yaml = row["external_id"] or "", yaml.decode()
    workflow.create_time.FromMicroseconds(row["create_time"])
    if row["skyvern_link"] is not None:
        workflow.skyvern_link.ParseFromString(row["skyvern_link"])
    return workflow


async def get(tx: Tx, organization: str, workflow_id: str, version: int = 0) -> Workflow:
    """Get one version of a workflow, with its text. Version 0 means the latest."""
    sql = f"""SELECT {_COLUMNS}, v.yaml FROM {_JOINED}
              WHERE w.organization = $1 AND w.id = $2 AND v.version = coalesce($3, w.version)"""
    row = await tx.one(sql, organization, workflow_id, version or None)
    if row is None:
        latest = await latest_version(tx, organization, workflow_id)
        message = f"Workflow {workflow_id!r} has no version {version}; its latest is {latest}"
        reason = ErrorReason.ERROR_REASON_VERSION_NOT_FOUND
        raise ServiceError(reason, message, workflow_id=workflow_id, version=version, latest_version=latest)
    return _workflow(row, row["yaml"])


async def latest_version(tx: Tx, organization: str, workflow_id: str, *, lock: bool = False) -> int:
    """Return the number of the latest version. Raises ServiceError if the organization has no such workflow."""
    sql = "SELECT version FROM workflows WHERE organization = $1 AND id = $2" + (" {lock}" if lock else "")
    row = await tx.one(sql, organization, workflow_id)
    if row is None:
        raise not_found("workflow", workflow_id)
    return int(row["version"])


async def lock_for_run(tx: Tx, organization: str, workflow_id: str) -> bool:
    """Lock a workflow, and return whether its cases may have `always` rules. Raises ServiceError if there is none."""
    sql = """SELECT (SELECT has_rules FROM workflow_cases WHERE workflow_id = $2) AS has_rules
             FROM workflows WHERE organization = $1 AND id = $2 {lock}"""
    row = await tx.one(sql, organization, workflow_id)
    if row is None:
        raise not_found("workflow", workflow_id)
    return bool(row["has_rules"])


async def list_filter(tx: Tx, organization: str, workflow_id: str) -> tuple[str, str]:
    """Return the column and value that select one workflow's rows or, if `workflow_id` is empty, the organization's."""
    if not workflow_id:
        return "organization", organization
    await latest_version(tx, organization, workflow_id)  # Raises if it is not this organization's.
    return "workflow_id", workflow_id


async def find_by_external_id(tx: Tx, organization: str, external_id: str) -> str | None:
    sql = "SELECT id FROM workflows WHERE organization = $1 AND external_id = $2"
    row = await tx.one(sql, organization, external_id)
    return row["id"] if row else None


async def find_by_skyvern_id(tx: Tx, organization: str, skyvern_id: str) -> str | None:
    row = await tx.one("SELECT id FROM workflows WHERE organization = $1 AND skyvern_id = $2", organization, skyvern_id)
    return row["id"] if row else None


async def create(
    tx: Tx, organization: str, yaml: str, origin: Workflow, author: Author, external_id: str = ""
) -> Workflow:
    """Store a new workflow. `origin` gives its first version's actor, source, proposal_id and note."""
    if external_id and (holder := await find_by_external_id(tx, organization, external_id)):
        message = f"Workflow {holder!r} already has the external_id {external_id!r}"
        reason = ErrorReason.ERROR_REASON_EXTERNAL_ID_TAKEN
        raise ServiceError(reason, message, external_id=external_id, workflow_id=holder)
    await _require_room(tx, organization)
    workflow_id, now = new_id("wf"), now_micros()
    sql = """INSERT INTO workflows (id, organization, external_id, version, create_time, update_time)
             VALUES ($1, $2, $3, 1, $4, $4)"""
    await tx.run(sql, workflow_id, organization, external_id or None, now)
    workflow = await _insert_version(tx, organization, workflow_id, 1, yaml, origin, author, now)
    workflow.MergeFrom(
        Workflow(workflow_id=workflow_id, version=1, external_id=external_id, yaml=yaml, create_time=timestamp(now))
    )
    return workflow


async def add_version(
    tx: Tx, organization: str, workflow_id: str, base_version: int, yaml: str, origin: Workflow, author: Author
) -> Workflow:
    """Store a new version, if `base_version` is still the latest. An unchanged text makes no new version."""
    await require_latest(tx, organization, workflow_id, base_version)
    latest = await get(tx, organization, workflow_id)
    if latest.yaml == yaml:
        return latest
    await _require_room(tx, organization)
    now = now_micros()
    await tx.run("UPDATE workflows SET version = version + 1, update_time = $2 WHERE id = $1", workflow_id, now)
    await _insert_version(tx, organization, workflow_id, base_version + 1, yaml, origin, author, now)
    await _note_new_text(tx, workflow_id)
    return await get(tx, organization, workflow_id)


async def _note_new_text(tx: Tx, workflow_id: str) -> None:
    """Have a locked workflow's incidents reviewed. They cannot be locked here, since the caller may yet lock runs."""
    sql = """UPDATE workflows SET has_new_text = TRUE
             WHERE id = $1 AND EXISTS (SELECT 1 FROM incidents WHERE workflow_id = $1)"""
    await tx.run(sql, workflow_id)


async def version_cap_if_reached(tx: Tx, organization: str) -> int | None:
    """Return the organization's `max_versions` quota if it is used up, or None if another version may be stored."""
    cap = (await organizations.get(tx, organization)).quota("max_versions")
    if cap is None:
        return None
    await organizations.lock(tx, organization)
    # A workflow's versions are numbered from 1, with no gaps.
    row = await tx.one("SELECT coalesce(sum(version), 0) AS kept FROM workflows WHERE organization = $1", organization)
    return cap if row and row["kept"] >= cap else None


async def _require_room(tx: Tx, organization: str) -> None:
    if (cap := await version_cap_if_reached(tx, organization)) is not None:
        message = (
            f"This organization may keep {cap:,} workflow versions: delete a workflow, or have max-versions raised"
        )
        raise ServiceError(ErrorReason.ERROR_REASON_TOO_MANY_VERSIONS, message, limit=cap)


async def require_latest(tx: Tx, organization: str, workflow_id: str, base_version: int) -> None:
    """Lock the workflow, and refuse a change whose base is not the latest version."""
    latest = await latest_version(tx, organization, workflow_id, lock=True)
    if latest != base_version:
        raise stale_version_error(workflow_id, base_version, latest)


def stale_version_error(workflow_id: str, base: int, latest: int, merge_problem: str = "") -> ServiceError:
    """Make the error for a change that was made from an earlier version than the latest."""
    reason = ErrorReason.ERROR_REASON_MERGE_CONFLICT if merge_problem else ErrorReason.ERROR_REASON_STALE_VERSION
    message = f"Workflow {workflow_id!r} is at version {latest}, but this change was made from version {base}"
    message += f", and {merge_problem}" if merge_problem else ""
    return ServiceError(reason, message, workflow_id=workflow_id, base_version=base, latest_version=latest)


async def _insert_version(
    tx: Tx, organization: str, workflow_id: str, version: int, yaml: str, origin: Workflow, author: Author, now: int
) -> Workflow:
    """Insert a version's row. Returns a copy of `origin` with the version's time."""
    stamped = Workflow(update_time=timestamp(now))
    stamped.MergeFrom(origin)
    sql = "INSERT INTO workflow_versions (workflow_id, version, organization, origin, yaml) VALUES ($1, $2, $3, $4, $5)"
    await tx.run(sql, workflow_id, version, organization, stamped.SerializeToString(), yaml.encode())
    await _log_change(tx, organization, workflow_id, author, version)
    return stamped


async def _log_change(tx: Tx, organization: str, workflow_id: str, author: Author, version: int = 0) -> None:
    event = Event(workflow_id=workflow_id, workflow_changed=WorkflowChanged(version=version))
    await event_log.append(tx, organization, author, event)


async def accepted_unpublished(tx: Tx, workflow: Workflow) -> list[int]:
    """List the versions that were accepted or restored after the last one that Skyvern had, newest first."""
    link = workflow.skyvern_link
    sql = "SELECT version, origin FROM workflow_versions WHERE workflow_id = $1 AND version > $2 ORDER BY version DESC"
    rows = await tx.all(sql, workflow.workflow_id, max(link.synced_version, link.published_version))
    return [row["version"] for row in rows if Workflow.FromString(row["origin"]).source in _NOT_FROM_A_FILE]


async def set_skyvern_link(tx: Tx, organization: str, workflow_id: str, link: SkyvernLink, author: Author) -> None:
    """Store the workflow's link to its copy in Skyvern, and assign that copy's stored runs to the workflow."""
    sql = """UPDATE workflows SET skyvern_id = $3, skyvern_link = $4
             WHERE organization = $1 AND id = $2 AND (skyvern_link IS NULL OR skyvern_link != $4) RETURNING 1"""
    if await tx.one(sql, organization, workflow_id, link.skyvern_workflow_id, link.SerializeToString()):
        await _log_change(tx, organization, workflow_id, author)
    # The runs that were fetched before the copy was linked now belong to this workflow, and are erased with it.
    sql = """UPDATE runs SET workflow_id = $3
             WHERE organization = $1 AND engine_workflow_id = $2 AND workflow_id IS NULL RETURNING content_hash"""
    adopted = await tx.all(sql, organization, link.skyvern_workflow_id, workflow_id)
    if adopted:
        sql = "UPDATE activity_statuses SET workflow_id = $2 WHERE organization = $1 AND content_hash {in $3}"
        await tx.run(sql, organization, workflow_id, [row["content_hash"] for row in adopted])


async def list_latest(tx: Tx, organization: str, changed_since: int, page: PageRequest) -> tuple[list[Workflow], str]:
    """List each workflow's latest version without its text, in the order in which they were changed."""
    sql = f"""SELECT {_COLUMNS} FROM {_JOINED} AND v.version = w.version
              WHERE w.organization = $1 AND (w.update_time, w.id) > ($2, $3) ORDER BY w.update_time, w.id LIMIT $4"""
    rows = await tx.all(sql, organization, *page.cursor(changed_since, ""), page.limit)
    rows, token = page.cut(rows, lambda row: (row["update_time"], row["id"]))
    return [_workflow(row) for row in rows], token


async def list_versions(tx: Tx, organization: str, workflow_id: str, page: PageRequest) -> tuple[list[Workflow], str]:
    await latest_version(tx, organization, workflow_id)
    sql = f"SELECT {_COLUMNS} FROM {_JOINED} WHERE w.id = $1 AND v.version < $2 ORDER BY v.version DESC LIMIT $3"
    rows = await tx.all(sql, workflow_id, *page.cursor(LAST), page.limit)
    rows, token = page.cut(rows, lambda row: (row["version"],))
    return [_workflow(row) for row in rows], token


# Titles


async def get_titles(tx: Tx, organization: str, workflow_ids: list[str]) -> dict[tuple[str, int], str]:
    """Return the titles that have been read from the workflows' texts, by workflow id and version."""
    sql = "SELECT id, title, title_version FROM workflows WHERE organization = $1 AND id {in $2} AND title_version > 0"
    rows = await tx.all(sql, organization, workflow_ids)
    return {(row["id"], row["title_version"]): row["title"].decode() for row in rows}


async def save_titles(tx: Tx, organization: str, titles: dict[tuple[str, int], str]) -> None:
    """Store titles, by workflow id and version, so that a list need not read the texts again."""
    sql = "UPDATE workflows SET title = $3, title_version = $4 WHERE organization = $1 AND id = $2"
    await tx.run_many(sql, [(organization, key[0], title.encode(), key[1]) for key, title in sorted(titles.items())])


# The versions in Skyvern


class SkyvernVersion(Protocol):
    """One version of a workflow's copy in Skyvern. The `skyvern_versions` table explains each field."""

    @property
    def version_id(self) -> str: ...

    @property
    def version(self) -> int: ...

    @property
    def since_time(self) -> int: ...

    @property
    def digest(self) -> str: ...

    @property
    def yaml(self) -> str: ...


async def put_skyvern_version(
    tx: Tx, organization: str, workflow_id: str, seen: SkyvernVersion, version: int = 0
) -> None:
    """Record a version that was seen in Skyvern, and which `version` of ours has the same content.

    If `version` is 0, a matching one is looked up. If none matches, Skyvern's text is stored, for replay.
    """
    await latest_version(tx, organization, workflow_id, lock=True)
    if not seen.version_id:
        return
    version = version or await matching_version(tx, workflow_id, seen)
    sql = """INSERT INTO skyvern_versions (workflow_id, id, since_time, organization, digest, version, yaml,
                                           engine_version)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (workflow_id, id, since_time) DO UPDATE
             SET digest = $5, version = $6, yaml = $7, engine_version = $8
             WHERE skyvern_versions.digest != $5 OR skyvern_versions.version != $6
                OR skyvern_versions.engine_version != $8
             RETURNING 1"""
    is_news = await tx.one(
        sql,
        workflow_id,
        seen.version_id,
        seen.since_time,
        organization,
        seen.digest,
        version,
        b"" if version else seen.yaml.encode(),
        seen.version,
    )
    if is_news:
        await _note_new_text(tx, workflow_id)


async def matching_version(tx: Tx, workflow_id: str, seen: SkyvernVersion) -> int:
    """Return the number of our version that has the same content as Skyvern's, or 0."""
    sql = """SELECT version FROM skyvern_versions WHERE workflow_id = $1 AND digest = $2 AND version > 0
             ORDER BY id = $3 DESC, since_time DESC, version DESC LIMIT 1"""
    if row := await tx.one(sql, workflow_id, seen.digest, seen.version_id):
        return int(row["version"])
    sql = "SELECT version FROM workflow_versions WHERE workflow_id = $1 AND yaml = $2 ORDER BY version LIMIT 1"
    row = await tx.one(sql, workflow_id, seen.yaml.encode())
    return int(row["version"]) if row else 0


async def version_that_ran(tx: Tx, organization: str, run: Run) -> int:
    """Return the number of our version that the run executed, or 0 if it was none of ours or is not known."""
    return (await _find_what_ran(tx, organization, run))[0]


async def text_that_ran(tx: Tx, organization: str, run: Run) -> str | None:
    """Return the text that the run executed, even if it was never a version of ours, or None if that is not known."""
    sql = "SELECT tested_yaml FROM run_bodies WHERE organization = $1 AND run_id = $2 AND tested_yaml IS NOT NULL"
    if run.copilot_test and (tested := await tx.one(sql, organization, run.run_id)):
        return str(tested["tested_yaml"].decode())
    version, yaml = (
        (run.workflow_version, None) if run.workflow_version else await _find_what_ran(tx, organization, run)
    )
    return (await get(tx, organization, run.workflow_id, version)).yaml if version else yaml


async def texts_quoted_by(tx: Tx, organization: str, run: Run) -> set[str]:
    """Return the workflow texts whose secrets must be redacted from a run: the latest one, and the one that ran.

    If the text that ran is not known, the version that was last imported or published stands in for it.
    """
    if not run.workflow_id:
        return set()
    latest = await get(tx, organization, run.workflow_id)
    ran = await text_that_ran(tx, organization, run)
    if ran is None:
        ran = (await get(tx, organization, run.workflow_id, latest.skyvern_link.synced_version)).yaml
    return {latest.yaml, ran}


async def _find_what_ran(tx: Tx, organization: str, run: Run) -> tuple[int, str | None]:
    started = run.start_time.ToMicroseconds() if run.HasField("start_time") else LAST
    sql = """SELECT version, yaml FROM skyvern_versions
             WHERE organization = $1 AND workflow_id = $2 AND id = $3 AND since_time <= $4
             ORDER BY since_time DESC LIMIT 1"""
    row = await tx.one(sql, organization, run.workflow_id, run.engine_version_id, started)
    return (int(row["version"]), row["yaml"].decode()) if row else (0, None)


# A workflow's saved cases. Only their latest text is kept.


@dataclass(frozen=True)
class SavedCases:
    """The text of a workflow's cases, and its revision. Revision 0 means that none were ever saved."""

    yaml: str = ""
    revision: int = 0
    workflow_yaml: str = ""
    """The text of the workflow version whose labels and keys the cases use."""
    file_yaml: str = ""
    """The cases as the user's file last had them."""


async def get_cases(tx: Tx, organization: str, workflow_id: str) -> SavedCases:
    sql = """SELECT c.yaml, c.revision, c.file_yaml, v.yaml AS workflow_yaml FROM workflow_cases c
             JOIN workflow_versions v ON v.workflow_id = c.workflow_id AND v.version = c.workflow_version
             WHERE c.organization = $1 AND c.workflow_id = $2"""
    row = await tx.one(sql, organization, workflow_id)
    if row is None:
        return SavedCases()
    file_yaml = row["file_yaml"] or b""
    return SavedCases(row["yaml"].decode(), row["revision"], row["workflow_yaml"].decode(), file_yaml.decode())


async def cases_revision(tx: Tx, organization: str, workflow_id: str) -> int:
    sql = "SELECT revision FROM workflow_cases WHERE organization = $1 AND workflow_id = $2"
    row = await tx.one(sql, organization, workflow_id)
    return int(row["revision"]) if row else 0


async def put_cases(tx: Tx, organization: str, workflow_id: str, base_revision: int, yaml: str, author: Author) -> int:
    """Store cases that were written for the workflow's latest version. Returns their new revision."""
    version = await latest_version(tx, organization, workflow_id, lock=True)
    latest = await cases_revision(tx, organization, workflow_id)
    if latest != base_revision:
        raise stale_cases_error(workflow_id, base_revision, latest)
    sql = """INSERT INTO workflow_cases (workflow_id, organization, revision, workflow_version, yaml, has_rules)
             VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (workflow_id) DO UPDATE SET revision = $3, workflow_version = $4, yaml = $5, has_rules = $6"""
    await tx.run(sql, workflow_id, organization, latest + 1, version, yaml.encode(), may_have_rules(yaml))
    await _log_change(tx, organization, workflow_id, author)
    return latest + 1


async def set_file_cases(tx: Tx, workflow_id: str, file_yaml: str) -> None:
    """Remember the contents of the user's cases file, so that the next `push` can tell which cases were removed."""
    await tx.run("UPDATE workflow_cases SET file_yaml = $2 WHERE workflow_id = $1", workflow_id, file_yaml.encode())


def stale_cases_error(workflow_id: str, base: int, latest: int, merge_problem: str = "") -> ServiceError:
    """Make the error for a change to the cases that was made from an earlier revision than the latest."""
    reason = ErrorReason.ERROR_REASON_MERGE_CONFLICT if merge_problem else ErrorReason.ERROR_REASON_STALE_CASES
    message = f"The cases of workflow {workflow_id!r} are at revision {latest}, but this was made from revision {base}"
    message += f", and {merge_problem}" if merge_problem else ""
    return ServiceError(reason, message, workflow_id=workflow_id, base_revision=base, latest_revision=latest)
