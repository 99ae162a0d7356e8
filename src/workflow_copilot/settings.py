"""The service's settings. Each is a flag of `serve` and a WORKFLOW_COPILOT_* variable."""

import ipaddress
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, Field, FilePath, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from workflow_copilot import ENV_PREFIX as ENV_PREFIX
from workflow_copilot.text import without_pydantic_prefix

if TYPE_CHECKING:
    from workflow_copilot.workflow import Limits


class SettingsError(Exception):
    """The service cannot start as configured. The message is one line for the operator."""


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:50051")
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(value: str) -> str:
    split_address(value)
    return value


def http_url(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]+\S*", value):
        raise ValueError("must be an http:// or https:// URL")
    return value.rstrip("/")


def _header(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", value):
        raise ValueError(f"{value!r} is not a header name")
    return value.lower()


def _hosts(value: str) -> str:
    for entry in value.replace(",", " ").split():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", entry):
            try:
                ipaddress.ip_network(entry.strip("[]"), strict=False)
            except ValueError:
                raise ValueError(f"{entry!r} is not a host or a network, such as wiki.corp or 10.0.0.0/8") from None
    return value


def _long_keys(value: str) -> str:
    keys = [key.strip() for key in value.split(",")]
    if not all(re.fullmatch(r"[!-~]{32,}", key) for key in keys):
        raise ValueError("a key needs at least 32 ASCII characters and no space; `openssl rand -hex 32` makes one")
    return ",".join(keys)


def default_database() -> str:
    return f"sqlite:///{user_data_path('workflow-copilot') / 'copilot.sqlite3'}"


def sqlite_path(url: str) -> Path | None:
    """Return the file that a database's URL names, or None if it is not SQLite's."""
    found = re.fullmatch(r"sqlite:///(.+)", url)
    return Path(found[1]).expanduser() if found else None


Address = Annotated[str, AfterValidator(_address)]
Effort = Literal["none", "low", "medium", "high", "xhigh", "max"]
Count = Annotated[int, Field(gt=0, lt=2**31)]
Quota = Annotated[int, Field(ge=0, lt=2**53)]  # JSON's numbers are exact up to there.
Seconds = Annotated[float, Field(gt=0, le=2_000_000)]


class Settings(BaseSettings):
    """Every setting of the service. The docstring of each field is its flag's help text."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    listen: Address = "127.0.0.1:50051"
    """The HOST:PORT on which gRPC is served. Port 0 picks a free one."""
    database: str = Field(default_factory=default_database, repr=False)
    """The database's URL: sqlite:///PATH or postgresql://... The default is SQLite in the user's data folder."""
    database_direct_url: str | None = Field(None, repr=False)
    """PostgreSQL's own URL, for notifications when --database is a pooler. Without it, replicas poll."""
    database_connections: Count = 10
    """The number of PostgreSQL connections for queries. One more listens for notifications."""
    lease_seconds: Annotated[Seconds, Field(ge=0.5)] = 15
    """How long a replica that has stopped responding keeps its turns and jobs before another takes them over."""

    provider: Literal["anthropic", "bedrock", "vertex"] = "anthropic"
    """The provider that serves Claude. Its credentials and address come from the anthropic SDK's own variables."""
    model: str = "claude-sonnet-5-6"
    """The model that edits workflows."""
    effort: Effort = "medium"
    """How hard the model thinks. `none` sends no effort or thinking setting, for models that take neither."""
    extra_rules: str = ""
    """The operator's own rules for the model, which are added to the system prompt."""
    context_tokens: Count = 200_000
    """The size of the model's context window. When a chat nears it, earlier messages are summarized."""
    max_output_tokens: Count = 32_000
    """The most tokens that one model call may write, thinking included."""
    model_stall_seconds: Seconds = 90
    """A model call that sends nothing, not even a ping, for this long is retried."""
    model_call_seconds: Seconds = 900
    """The longest that one model call may take. Past it the turn fails, and the user can retry it."""
    model_backoff_seconds: Seconds = 0.5
    """The wait before a model call's first retry. It doubles with each retry, with jitter."""

    max_retries: Count = 3
    """The number of failed attempts in a row after which a turn pauses."""
    max_model_calls: Count = 30
    """The number of model calls after which a turn pauses."""
    max_turn_tokens: Count = 500_000
    """The number of tokens after which a turn pauses. Reads from the prompt cache count a tenth."""
    max_turn_seconds: Seconds = 600
    """The running time after which a turn pauses."""
    max_message_chars: Count = 100_000
    """The most characters in one chat message."""
    max_attachments: Count = 10
    """The most files that may be attached to one message."""
    max_attachment_bytes: Count = 10_000_000
    """The most bytes in one attached file."""
    max_image_bytes: Count = 3_750_000
    """The most bytes in one attached image. The default is 5 MB in base64, which every provider takes."""
    max_image_pixels: Count = 8000
    """The most pixels along either side of an attached image."""
    max_pdf_pages: Count = 600
    """The most pages in an attached PDF."""
    max_workflow_bytes: Count = 1 << 20
    """The most bytes in a workflow's text."""
    max_blocks: Count = 5000
    """The most blocks in a workflow."""
    max_depth: Annotated[int, Field(gt=0, le=200)] = 64
    """The most levels of nesting in a workflow's YAML."""
    max_nodes: Count = 500_000
    """The most YAML nodes in a workflow, once aliases are expanded."""
    simulate_code: bool = True
    """Whether a simulation runs code blocks, in a sandbox. If not, their results are unknown."""
    simulator_tools: bool = True
    """Whether the model may try its draft in the simulator. Switch it off to measure what that is worth."""
    max_run_bytes: Count = 4 << 20
    """The most bytes in one recorded run."""
    max_running_turns: Count = 1000
    """The most turns that one replica runs at once. Further turns are refused."""
    max_open_calls: Count = 5000
    """The most calls that one replica serves at once, streams included. Further calls are refused."""
    max_bytes_in_flight: Count = 100_000_000
    """The most bytes of requests that one replica works on at once. Past it, large requests are refused."""
    workers: Count = 2
    """The number of worker processes, which read and check workflows so that streams do not stall."""
    max_job_seconds: Seconds = 30
    """The longest that a worker may spend on one job, such as checking a workflow."""
    memory_limit_bytes: Annotated[int, Field(gt=0)] | None = None
    """The memory that the service and its workers must fit in together. The default is the container's limit."""

    activity_model: str = "claude-haiku-5-5"
    """The small model that explains runs."""
    activity_rules_file: FilePath | None = None
    """A file of the operator's own rules for explaining failed runs, which are tried before the built-in ones."""
    skyvern_url: Annotated[str, AfterValidator(http_url)] | None = None
    """The URL of the default organization's Skyvern. Its key is read from SKYVERN_API_KEY."""
    skyvern_key_folder: Path | None = None
    """The folder in which AdminService may name a file as an organization's Skyvern key. The default is none."""
    skyvern_timeout_seconds: Seconds = 30
    """How long to wait for one answer from Skyvern."""
    test_run_seconds: Seconds = 600
    """How long a test run may take before it is cancelled."""
    replay_runs: Annotated[int, Field(gt=0, le=500)] = 200
    """The most runs that one replay covers."""
    replay_seconds: Seconds = 10
    """How long one replay may work. Past it, the report says how many runs it covered."""
    page_replay_runs: Annotated[int, Field(gt=0, le=20)] = 5
    """The most runs on whose recorded pages one replay runs changed page code."""
    page_replay_seconds: Seconds = 30
    """How long one replay may work on recorded pages, not counting the browser's start."""
    screenshots: bool = False
    """Send the model screenshots of pages, which cannot be masked. An organization's own setting overrides this."""
    live_page_private_hosts: Annotated[str, AfterValidator(_hosts)] = ""
    """The private names, addresses and networks at which the model may open a live page, separated by commas."""
    sync_interval_seconds: Seconds = 60
    """The time between polls of Skyvern for new runs, for each organization that has sync switched on."""
    sync_look_back_days: Annotated[Seconds, Field(le=3650)] = 7
    """How far back a workflow's first sync looks for runs."""
    rerun_interval_seconds: Seconds = 0.5
    """The least time between two runs that RerunIncident starts for one organization, on all replicas together."""

    event_retention_hours: Seconds = 24
    """How long the events of a turn that has ended can be streamed again. Its messages stay."""
    event_log_retention_days: Seconds = 30
    """How long an organization's events stay in its event log."""
    retention_days: Seconds | None = None
    """Erase chats and runs that were untouched for this long. By default they are kept."""

    allow_unauthenticated: bool = False
    """Listen beyond loopback even though no API key exists."""
    organization_header: Annotated[str, AfterValidator(_header)] | None = None
    """The header in which a service mesh names the caller's organization. The mesh must strip it from callers."""
    mesh_daily_token_quota: Quota | None = None
    """The most tokens a day for an organization that --organization-header names and that has no quota of its own."""
    mesh_max_concurrent_turns: Quota | None = None
    """The most turns at once for an organization that --organization-header names and that has no limit of its own."""
    mesh_max_versions: Quota | None = None
    """The most versions for an organization that --organization-header names and that has no limit of its own."""
    operator_key: Annotated[str, AfterValidator(_long_keys)] | None = Field(None, repr=False)
    """The key that opens AdminService, or several separated by commas. Give it as a variable, since other users can
    see flags."""
    encryption_key: Annotated[str, AfterValidator(_long_keys)] | None = Field(None, repr=False)
    """The key that encrypts stored Skyvern keys, or several separated by commas, of which the first encrypts. Give it
    as a variable. With SQLite, the default is a key in a file beside the database."""
    tls_cert: FilePath | None = None
    """The PEM file of the server's certificate chain."""
    tls_key: FilePath | None = None
    """The PEM file of the server's private key."""
    tls_client_ca: FilePath | None = None
    """The PEM file of an authority that must have signed each client's certificate (mutual TLS)."""
    keepalive_seconds: Seconds = 20
    """How often a quiet connection is pinged."""
    max_connection_age_seconds: Seconds = 1800
    """The age at which a connection is asked to reconnect, so that load spreads. Its open streams go on."""
    drain_seconds: Seconds = 10
    """How long calls that are under way may still take after SIGTERM."""

    metrics_listen: Address | None = None
    """The HOST:PORT on which Prometheus metrics are served. By default they are not."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe level that is logged."""
    log_content: bool = False
    """Put messages, prompts and workflow text in logs and traces."""

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        return self

    @property
    def limits(self) -> "Limits":
        from workflow_copilot.workflow import Limits  # --help reads the settings, and needs no workflow.

        return Limits(self.max_workflow_bytes, self.max_blocks, self.max_depth, self.max_nodes)


def flag(name: str) -> str:
    """Return the command-line flag for a field of Settings."""
    return "--" + name.replace("_", "-")


def load_settings(**given: Any) -> Settings:
    """Load the settings from `given` and then from the environment. A None in `given` counts as not given."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        problem = without_pydantic_prefix(first["msg"])
        if not first["loc"]:
            raise SettingsError(problem) from None
        name = str(first["loc"][0])
        got = f" (got {str(first['input'])!r})" if first["type"] != "value_error" else ""
        raise SettingsError(f"{flag(name)} or {ENV_PREFIX}{name.upper()}: {problem}{got}") from None


def read_setting_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
