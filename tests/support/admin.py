"""Calls AdminService as the operator."""

from workflow_copilot.server.admin import settings_to_dict
from workflow_copilot.v1 import admin_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest

OLD, NEW = "old-" * 8, "new-" * 8
SECRET, NEXT_SECRET = "a" * 32, "b" * 32
OPERATOR = [("x-api-key", SECRET), ("x-actor", "ada")]
LIST = ListWorkflowsRequest()


async def admin(service, method, **fields):
    return await getattr(service.admin, method)(getattr(pb, f"{method}Request")(**fields), metadata=OPERATOR)


async def update(service, organization="acme", **settings):
    answer = await admin(service, "UpdateOrganization", organization=organization, settings=settings)
    return settings_to_dict(answer.organization.settings)


async def new_key(service, organization="acme", **fields):
    return [("x-api-key", (await admin(service, "CreateKey", organization=organization, **fields)).secret)]
