"""A Skyvern account with one imported workflow, and shorthands for its runs and incidents."""

from tests.support.calls import collect, eventually
from tests.support.skyvern import Reading, ago, entry
from tests.support.turns import WORKFLOW
from workflow_copilot.store import organizations
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.event_pb2 import IncidentChange, StreamEventsRequest
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest
from workflow_copilot.workflow import load

TEMPLATE = "Failed to format jinja template: 'dict object' has no attribute 'orders'"
TIMEOUT = "Request timed out after 30 seconds"
COMPLETED = Reading("completed", [entry("pause"), entry("open")])


def failing(reason=TIMEOUT, label="pause", before=(), **fields):
    timeline = [entry(label, "failed", "http_request", failure_reason=reason), *before]
    return Reading("failed", timeline, f"http_request block failed. failure reason: {reason}", **fields)


def answered(body):
    return entry("open", block_type="http_request", output={"status_code": 200, "body": body, "headers": {}})


class Account:
    def __init__(self, service, skyvern):
        self.service, self.skyvern = service, skyvern

    @classmethod
    async def of(cls, service, skyvern):
        account = cls(service, skyvern)
        account.skyvern_id = skyvern.save(load(WORKFLOW))
        account.workflow_id = await account.import_workflow(account.skyvern_id)
        return account

    async def import_workflow(self, skyvern_id):
        request = ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
        return (await self.service.workflows.ImportWorkflow(request)).workflow.workflow_id

    def edit_in_skyvern(self, title="Edited"):
        self.skyvern.save(load(WORKFLOW) | {"title": title}, self.skyvern_id)

    def run(self, reading=COMPLETED, skyvern_id=None, **fields):
        run_id = self.skyvern.add_run(skyvern_id or self.skyvern_id, reading)
        vars(self.skyvern.runs[run_id]).update({"finished_at": fields.get("created_at") or ago()} | fields)
        return run_id

    async def set(self, **settings):
        await self.service.database.write(organizations.update, "default", **settings)

    async def sync(self, explain=False):
        return await self.service.activity.SyncRuns(pb.SyncRunsRequest(explain=explain))

    async def requests_of_a_sync(self):
        self.skyvern.requests.clear()
        await self.sync()
        return [line for line, _ in self.skyvern.requests]

    async def stored(self, **fields):
        listed = await self.service.activity.ListRuns(pb.ListRunsRequest(page_size=200, **fields))
        return {run.run_id for run in listed.runs}

    async def incidents(self, **fields):
        return (await self.service.activity.ListIncidents(pb.ListIncidentsRequest(**fields))).incidents

    async def incident(self):
        """Sync, and return the only incident."""
        await self.sync(explain=True)
        (incident,) = await self.incidents()
        return incident

    async def put_in(self, incident, state, **options):
        request = pb.UpdateIncidentRequest(incident_id=incident.incident_id, state=f"INCIDENT_STATE_{state}")
        return (await self.service.activity.UpdateIncident(request, **options)).incident

    async def events(self):
        responses = await collect(self.service.events.StreamEvents(StreamEventsRequest()))
        return [event for response in responses for event in response.events]

    async def changes(self):
        changed = [event.incident_changed.change for event in await self.events() if event.HasField("incident_changed")]
        return [IncidentChange.Name(change).removeprefix("INCIDENT_CHANGE_") for change in changed]


async def reaching(account, fix_state, count=1):
    """Wait until `count` incidents have a fix in this state, and return one of them."""

    async def found():
        incidents = [incident for incident in await account.incidents() if incident.fix_state == fix_state]
        return len(incidents) == count and incidents

    return (await eventually(found))[0]
