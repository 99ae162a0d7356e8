"""`keys create | list | revoke`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot.cli.operating import Operator, OperatorServerOption, checked_name
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.store.organizations import Scope
from workflow_copilot.text import one_line
from workflow_copilot.v1 import admin_pb2 as pb

keys = typer.Typer(no_args_is_help=True, help="Manage API keys. Once one has been created, every call needs one.")
app = typer.Typer()
app.add_typer(keys, name="keys")

SCOPES = (
    "full: every RPC of an organization. edit: all but publishing and deleting. read: reading, with secrets masked, "
    "and converting. convert: ConversionService alone."
)
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@keys.command()
def create(
    organization: Annotated[
        str, typer.Option(callback=checked_name, help="What was stored before any key existed is in `default`.")
    ],
    scope: Annotated[Scope, typer.Option(help=SCOPES)] = "full",
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
    expires: Annotated[
        str | None, typer.Option(help="After a while, such as 90d or 12h, or at a time in UTC, such as 2030-01-31.")
    ] = None,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    request = pb.CreateKeyRequest(organization=organization, scope=scope, name=one_line(name, 100))
    if expires is not None:
        request.expire_time.FromDatetime(_moment(expires))
    typer.echo(Operator(server, database, create=True).call("CreateKey", request).secret)


@keys.command("list")
def list_keys(
    organization: Annotated[str | None, typer.Option(help="Only this one's.")] = None,
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List keys, one a line: id, organization, scope, creation time, state, name and any expiry, with tabs between."""
    for page in Operator(server, database).pages("ListKeys", pb.ListKeysRequest(organization=organization or "")):
        for key in page.keys:
            state = pb.KeyState.Name(key.state).removeprefix("KEY_STATE_").lower()
            columns = [key.key_id, key.organization, key.scope, _written(key.create_time), state, key.name]
            if key.HasField("expire_time"):
                columns.append(_written(key.expire_time))
            typer.echo("\t".join(columns))


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id from `keys list`, or the key itself.")],
    server: OperatorServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Revoke a key. Revoking the last one leaves the service closed."""
    Operator(server, database).call("RevokeKey", pb.RevokeKeyRequest(key=one_line(key, 200)))


def _moment(text: str) -> datetime:
    try:
        if span := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) + timedelta(**{UNITS[span[2]]: int(span[1])})
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        fail("--expires must be a while, such as 90d, 12h, 30m or 10s, or a time, such as 2030-01-31T12:00Z", 2)


def _written(time: Timestamp) -> str:
    return time.ToDatetime().strftime("%Y-%m-%dT%H:%M:%SZ")
