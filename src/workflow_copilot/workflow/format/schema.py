"""Lists the fields of Skyvern 1.0.56's workflow format. The checks, conversion and the format guide all read it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, Flag, auto
from typing import Any


class FieldKind(Enum):
    """The kinds of value that a field can take. Each member's value is the phrase that messages use for it."""

    TEXT = "text"
    INTEGER = "a whole number"
    NUMBER = "a number"
    BOOLEAN = "true or false"
    MAP = "a mapping"
    TEXT_MAP = "a mapping of texts"
    LIST = "a list"
    TEXT_LIST = "a list of texts"
    OBJECT = "a mapping of fields"
    OBJECTS = "a list of mappings"
    BLOCKS = "a list of blocks"
    PARAMETERS = "a list of parameters"
    ANY = "anything"


class Role(Flag):
    """What a field is used for. Renaming, masking, replay and the risk check select fields by role, not by name."""

    NONE = 0
    NAME = auto()
    """The field is a label, key or type. The workflow's structure depends on it, so it is never masked."""
    PARAMETER_KEY = auto()
    """The field holds the key of a parameter, or `<label>_output`."""
    KEY_OR_TEXT = auto()
    """Skyvern first tries the value as a parameter's key, as in `url: portal_url`, and else takes it as text."""
    KEY_AFTER_RENDERING = auto()
    """Skyvern tries the text as a key only once it has rendered it, and then writes the parameter's value as text."""
    SURVIVES_ERRORS = auto()
    """A template that fails here does not fail the block. The text then stays as it is written."""
    LOOSE_TEMPLATE = auto()
    """Skyvern may render the value or look it up as a key, but uses it unchanged if that fails."""
    JSON = auto()
    """Skyvern renders the mapping's keys as well as its values, and `| json` keeps a value's type."""
    DESCRIBES_DATA = auto()
    """The mapping's keys name fields or errors, so a value under the key `password` is not a password."""
    ADDRESS = auto()
    """The field is a URL or host that a run contacts."""
    EMAILS = auto()
    """The field lists the recipients of an email."""
    INSTRUCTIONS = auto()
    """The field instructs a model. In a browser block, the model visits any site that the instructions name."""
    CODE = auto()
    TIME_LIMIT = auto()
    """The field is the most seconds that its block may take."""
    NO_EFFECT = auto()
    """The field is for people or Skyvern's editor, and has no effect on a run. Replay compares all other fields."""


class Style(Enum):
    """The ways in which Skyvern's fields turn a template's values into text."""

    TEXT = auto()
    REQUEST = auto()
    """In a request, `| json` keeps a value's type, and secrets from earlier responses are put back."""
    PAYLOAD = auto()
    """In a payload, `| json` keeps a value's type, and a list or mapping is written as JSON."""
    RECORDS = auto()
    """In records, a list or mapping is written as JSON, null is empty, and a missing value is an error."""
    PARSED = auto()
    """The whole rendered text is parsed as JSON."""


@dataclass(frozen=True)
class Field:
    """The values that one field accepts, its default and its roles."""

    kinds: tuple[FieldKind, ...]
    required: bool = False
    nullable: bool = True
    default: Any = None
    template: Style | None = None
    """How Skyvern renders the value with Jinja at run time, or None if it leaves the value as it is written."""
    rendered_if: Callable[[Mapping[str, Any]], bool] | None = None
    """A test of the mapping that holds the field, if Skyvern renders the value only sometimes."""
    variables: tuple[str, ...] = ()
    """The names that only this field's templates have, unless the run has a variable of that name."""
    choices: tuple[str, ...] = ()
    bounds: tuple[int, int | None] | None = None
    """The minimum and maximum of a number, or of the length of a text or list."""
    strict: bool = False
    """Whether only a real integer is accepted. Other integer fields also take "2" and 2.0."""
    shape: "Shape | None" = None
    """The fields inside the value, if its kind is OBJECT or OBJECTS."""
    roles: Role = Role.NONE
    sure_types: frozenset[type] = field(init=False, repr=False)
    """The Python types whose every value is valid here. Most values need no further validation."""

    def __post_init__(self) -> None:
        simple = {FieldKind.TEXT: str, FieldKind.INTEGER: int, FieldKind.NUMBER: float, FieldKind.BOOLEAN: bool}
        types: set[type] = set() if self.choices or self.bounds else {simple[k] for k in self.kinds if k in simple}
        object.__setattr__(self, "sure_types", frozenset(types | {type(None)} if self.nullable else types))


class Shape:
    """The fields that one kind of mapping may have, such as a block of one type."""

    def __init__(self, name: str, /, *groups: dict[str, Field], **fields: Field) -> None:
        self.name = name
        self.fields: dict[str, Field] = {key: value for group in (*groups, fields) for key, value in group.items()}
        self.required = tuple(key for key, value in self.fields.items() if value.required)
        self.templates = {key: value.template for key, value in self.fields.items() if value.template}
        self.nested = {key: value.shape for key, value in self.fields.items() if value.shape}
        self.defaults = {key: value.default for key, value in self.fields.items()}
        self._rendered_if = {key: value.rendered_if for key, value in self.fields.items() if value.rendered_if}

    def has_role(self, name: object, role: Role) -> bool:
        return name in self.fields and role in self.fields[name].roles

    def templates_in(self, data: Mapping[str, Any]) -> Mapping[str, Style]:
        """Return `templates` without the fields that Skyvern leaves as they are written in this mapping."""
        if not self._rendered_if:
            return self.templates
        left = [key for key, test in self._rendered_if.items() if key in data and not test(data)]
        return {key: style for key, style in self.templates.items() if key not in left} if left else self.templates


def _required(base: Field) -> Field:
    return replace(base, required=True, nullable=False)


def _default(base: Field, value: Any) -> Field:
    return replace(base, default=value, nullable=False)


def _rendered(base: Field, style: Style = Style.TEXT) -> Field:
    return replace(base, template=style)


def _only_if(test: Callable[[Mapping[str, Any]], bool], base: Field) -> Field:
    return replace(base, rendered_if=test)


def _with_role(roles: Role, base: Field) -> Field:
    return replace(base, roles=base.roles | roles)


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _one_of(choices: str) -> Field:
    return Field((FieldKind.TEXT,), choices=_words(choices))


def _between(least: int, most: int, *, strict: bool = False) -> Field:
    return Field((FieldKind.INTEGER,), bounds=(least, most), strict=strict)


def _object(shape: Shape) -> Field:
    return Field((FieldKind.OBJECT,), shape=shape)


def _objects(shape: Shape) -> Field:
    return Field((FieldKind.OBJECTS,), shape=shape)


# Unless wrapped in _required or _default, a field is optional, may be null, and is null by default.
_TEXT = Field((FieldKind.TEXT,))
_INTEGER = Field((FieldKind.INTEGER,))
_BOOLEAN = Field((FieldKind.BOOLEAN,))
_MAP = Field((FieldKind.MAP,))
_TEXT_MAP = Field((FieldKind.TEXT_MAP,))
_TEXTS = Field((FieldKind.TEXT_LIST,))
_OFF = _default(_BOOLEAN, False)
_ON = _default(_BOOLEAN, True)
_NEEDED_TEXT = _required(_TEXT)
_NOTE = _with_role(Role.NO_EFFECT, _TEXT)
_EDITOR_FLAG = _with_role(Role.NO_EFFECT, _BOOLEAN)
_NAME = _with_role(Role.NAME, _NEEDED_TEXT)
_LINK = _with_role(Role.NAME, _TEXT)
_KEY = _with_role(Role.NAME | Role.PARAMETER_KEY, _TEXT)
_LOOSE = _with_role(Role.LOOSE_TEMPLATE, _TEXT)
_LOOSE_OR_KEY = _with_role(Role.KEY_OR_TEXT, _LOOSE)
_TEMPLATE = _rendered(_TEXT)
_NEEDED_TEMPLATE = _required(_TEMPLATE)
_DATA = _rendered(Field((FieldKind.MAP, FieldKind.LIST, FieldKind.TEXT)))
_TEMPLATE_OR_KEY = _with_role(Role.KEY_OR_TEXT, _TEMPLATE)
_ADDRESS = _with_role(Role.ADDRESS, _TEMPLATE)
_URL = _with_role(Role.KEY_OR_TEXT, _ADDRESS)
_EMAILS = _with_role(Role.EMAILS, _rendered(_TEXTS))
_KEY_IN_EMAIL = Role.KEY_OR_TEXT | Role.KEY_AFTER_RENDERING
_EMAILS_OR_KEYS = _with_role(_KEY_IN_EMAIL, _EMAILS)
_GOAL = _with_role(Role.INSTRUCTIONS, _TEMPLATE)
_DATA_SCHEMA = _with_role(Role.DESCRIBES_DATA, _DATA)
_SCHEMA = _with_role(Role.DESCRIBES_DATA, _MAP)
_BLOCKS = _required(Field((FieldKind.BLOCKS,)))
_ENGINE = _one_of("skyvern-1.0 skyvern-2.0 skyvern-3.0 openai-cua anthropic-cua ui-tars yutori-navigator")
_BODY_FORMAT = _default(_one_of("text html"), "text")
_OUTCOME_CODE = replace(_TEXT, bounds=(1, 100))

TRUE_WORDS = frozenset(_words("1 on t true y yes"))
ERROR_CODE = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
"""What a terminate block's `error_code` must be, as it is written or once it is rendered."""
COUNTRIES = _words("US AR AU BR CA DE ES FR GB IE IN IT JP KR MX NL NZ PH SA TR ZA")
PROXY_LOCATIONS = (
    *_words("RESIDENTIAL NONE US-CA US-NY US-TX US-FL US-WA RESIDENTIAL_ISP"),
    *(f"RESIDENTIAL_{country}" for country in COUNTRIES[1:]),
)

CRITERIA = Shape(
    "criteria",
    criteria_type=_default(_one_of("jinja2_template prompt"), "jinja2_template"),
    expression=_NEEDED_TEMPLATE,
    description=_NOTE,
)
BRANCH = Shape("branch", criteria=_object(CRITERIA), next_block_label=_LINK, description=_NOTE, is_default=_OFF)
RETRY_RULE = Shape(
    "retry rule", status=_required(_one_of("completed failed terminated canceled timed_out")), error_codes=_TEXTS
)
RETRY_POLICY = Shape(
    "retry policy",
    max_retries=_default(_between(1, 5, strict=True), 1),
    delay_seconds=_default(_between(0, 3600, strict=True), 0),
    webhook_on_retry=_default(_one_of("final_only every_attempt"), "final_only"),
    retry_on=_required(replace(_objects(RETRY_RULE), bounds=(1, None))),
)
BROWSER_SETTINGS = Shape("browser settings", timezone_id=_TEXT)

DEFINITION = Shape(
    "definition",
    version=_INTEGER,
    parameters=_required(Field((FieldKind.PARAMETERS,))),
    blocks=_BLOCKS,
    finally_block_label=_LINK,
    error_code_mapping=_with_role(Role.LOOSE_TEMPLATE | Role.DESCRIBES_DATA, _TEXT_MAP),
    retry_policy=_object(RETRY_POLICY),
    workflow_system_prompt=_with_role(Role.INSTRUCTIONS, _LOOSE),
    completion_contract=_MAP,
    browser_settings=_object(BROWSER_SETTINGS),
)

WORKFLOW = Shape(
    "workflow",
    title=_required(_NOTE),
    description=_NOTE,
    recording_id=_NOTE,
    proxy_location=Field((FieldKind.TEXT, FieldKind.MAP), choices=PROXY_LOCATIONS),
    webhook_callback_url=_with_role(Role.ADDRESS, _TEXT),
    totp_verification_url=_with_role(Role.ADDRESS, _TEXT),
    totp_identifier=_TEXT,
    persist_browser_session=_OFF,
    reuse_browser_session=_OFF,
    mask_secrets=_BOOLEAN,
    pin_saved_session_ip=_OFF,
    browser_profile_id=_TEXT,
    browser_profile_key=_TEMPLATE,
    model=_MAP,
    is_saved_task=_OFF,
    max_screenshot_scrolls=_INTEGER,
    max_elapsed_time_minutes=_between(1, 480),
    extra_http_headers=_TEXT_MAP,
    cdp_connect_headers=_TEXT_MAP,
    status=_default(_one_of("published draft auto_generated importing import_failed"), "published"),
    run_with=replace(_TEXT, default="agent"),
    browser_type=_one_of("msedge chrome stealth-chromium"),
    ai_fallback=_ON,
    cache_key=replace(_LOOSE, default="default"),
    adaptive_caching=_OFF,
    enable_self_healing=_BOOLEAN,
    code_version=_between(1, 2),
    generate_script_on_terminal=_OFF,
    run_sequentially=_OFF,
    sequential_key=_LOOSE,
    folder_id=_NOTE,
    workflow_definition=_required(Field((FieldKind.OBJECT,))),
)

COMMON_BLOCK_FIELDS = {
    "block_type": _NAME,
    "label": _NAME,
    "next_block_label": _LINK,
    "continue_on_failure": _OFF,
    "model": _MAP,
    "ignore_workflow_system_prompt": _OFF,
    "next_loop_on_failure": _OFF,
}
_KEYS = {"parameter_keys": _with_role(Role.NAME | Role.PARAMETER_KEY, _TEXTS)}
_ERRORS = {"error_code_mapping": _with_role(Role.DESCRIBES_DATA, _rendered(_TEXT_MAP))}
_ENGINE_RUN = {"engine": _ENGINE, "engine_pinned": _OFF, "max_steps_per_run": _INTEGER, "disable_cache": _OFF} | _KEYS
_AGENT = {
    "url": _URL,
    "title": _default(_rendered(_NOTE), ""),
    "max_retries": _default(_INTEGER, 0),
} | _ENGINE_RUN
_TOTP = {"totp_verification_url": _ADDRESS, "totp_identifier": _TEMPLATE_OR_KEY}
_CRITERIA = {"complete_criterion": _GOAL, "terminate_criterion": _GOAL}
_FINISH = _CRITERIA | {"complete_verification": _ON, "include_action_history_in_verification": _OFF}
ORIGINAL_FILENAME = "original_filename"
_SUFFIX = replace(_TEMPLATE_OR_KEY, variables=(ORIGINAL_FILENAME,))
_DOWNLOAD = {"complete_on_download": _OFF, "download_suffix": _SUFFIX}
_TASK_SCHEMA = _only_if(lambda block: isinstance(block["data_schema"], str), _DATA_SCHEMA)
_FOR_EXPORT = _only_if(lambda block: str(block.get("export_enabled")).lower() in TRUE_WORDS, _TEMPLATE)
_STORAGE = {
    **dict.fromkeys(["s3_bucket", "aws_access_key_id", "aws_secret_access_key"], _TEMPLATE),
    "endpoint_url": _ADDRESS,
    "region_name": _TEXT,
    **dict.fromkeys(
        ["azure_storage_account_name", "azure_storage_account_key", "azure_blob_container_name"], _TEMPLATE
    ),
    **dict.fromkeys(["google_credential_id", "google_drive_folder_id"], _TEMPLATE),
    "sftp_host": _ADDRESS,
    "sftp_port": _INTEGER,
    **dict.fromkeys(["sftp_username", "sftp_password", "sftp_private_key", "sftp_private_key_passphrase"], _TEMPLATE),
    **dict.fromkeys(["sftp_remote_path", "sftp_host_key"], _TEMPLATE),
    "path": _TEMPLATE,
    "prompt": _GOAL,
}
_SHEET = {
    "spreadsheet_url": _required(_ADDRESS),
    "sheet_name": _TEMPLATE,
    "range": _TEMPLATE,
    "credential_id": _TEMPLATE,
}

SMTP_FIELDS = {f"smtp_{part}_secret_parameter_key": f"smtp_{part}" for part in ("host", "port", "username", "password")}
"""The fields of `send_email` that name a secret parameter, and the key that each falls back on."""


def _sends_its_files(download: Mapping[str, Any]) -> bool:
    return download.get("download_target") not in (None, "website")


def _block(name: str, /, *groups: dict[str, Field], **fields: Field) -> Shape:
    return Shape(name, COMMON_BLOCK_FIELDS, fields, *groups)


_BLOCK_SHAPES = [
    _block(
        "task",
        _AGENT,
        _TOTP,
        _FINISH,
        _DOWNLOAD,
        _ERRORS,
        navigation_goal=_GOAL,
        data_extraction_goal=_GOAL,
        data_schema=_TASK_SCHEMA,
    ),
    _block(
        "navigation",
        _AGENT,
        _TOTP,
        _FINISH,
        _DOWNLOAD,
        _ERRORS,
        navigation_goal=_required(_GOAL),
        complete_criterion_is_untrusted=_OFF,
    ),
    _block(
        "action",
        _AGENT,
        _TOTP,
        _DOWNLOAD,
        _ERRORS,
        navigation_goal=_GOAL,
        selector=_LOOSE,
        ai_fallback=_default(_one_of("fallback proactive"), "fallback"),
    ),
    _block(
        "extraction",
        _AGENT,
        data_extraction_goal=_required(_GOAL),
        data_schema=_TASK_SCHEMA,
        export_enabled=_OFF,
        export_data_schema=_SCHEMA,
        export_file_name=_FOR_EXPORT,
        export_records=_rendered(_FOR_EXPORT, Style.RECORDS),
    ),
    _block("login", _AGENT, _TOTP, _FINISH, _ERRORS, navigation_goal=_GOAL, skip_saved_profile=_OFF),
    _block("validation", _CRITERIA, _ENGINE_RUN, _ERRORS, without_page_information=_OFF),
    _block(
        "file_download",
        _AGENT,
        _TOTP,
        {name: _only_if(_sends_its_files, field) for name, field in _STORAGE.items()},
        _ERRORS,
        navigation_goal=_required(_GOAL),
        download_target=_default(_one_of("website s3 azure google_drive sftp"), "website"),
        continue_on_empty=_OFF,
        download_suffix=_SUFFIX,
        download_timeout=Field((FieldKind.NUMBER,)),
    ),
    _block("goto_url", url=_required(_URL)),
    _block(
        "task_v2",
        _TOTP | {"totp_identifier": _TEMPLATE},
        prompt=_required(_GOAL),
        url=_ADDRESS,
        max_iterations=_default(_INTEGER, 50),
        max_steps=_default(_INTEGER, 25),
        disable_cache=_OFF,
    ),
    _block(
        "for_loop",
        loop_over_parameter_key=_default(_KEY, ""),
        loop_variable_reference=_TEMPLATE,
        complete_if_empty=_OFF,
        data_schema=_with_role(Role.DESCRIBES_DATA, _rendered(Field((FieldKind.MAP, FieldKind.TEXT)))),
        loop_blocks=_BLOCKS,
    ),
    _block("while_loop", condition=_required(_object(CRITERIA)), loop_blocks=_BLOCKS),
    _block("conditional", branch_conditions=_default(_objects(BRANCH), [])),
    _block("wait", wait_sec=_default(_between(1, 1800), 0)),
    _block("terminate", reason=_NEEDED_TEMPLATE, error_code=_with_role(Role.SURVIVES_ERRORS, _TEMPLATE)),
    # Skyvern derives `steps` from the code, and ignores whatever is written there.
    _block(
        "code",
        _KEYS,
        _ERRORS,
        code=_with_role(Role.CODE, _NEEDED_TEMPLATE),
        prompt=_GOAL,
        steps=Field((FieldKind.ANY,), roles=Role.NO_EFFECT),
        data_schema=_TASK_SCHEMA,
        user_owned_goal=_EDITOR_FLAG,
        goal_needs_regeneration=_EDITOR_FLAG,
        code_edited_by_hand=_EDITOR_FLAG,
    ),
    _block(
        "text_prompt",
        _KEYS,
        prompt=_NEEDED_TEMPLATE,
        llm_key=_TEMPLATE,
        json_schema=_with_role(Role.SURVIVES_ERRORS, _rendered(_SCHEMA)),
    ),
    _block(
        "http_request",
        _KEYS,
        method=_default(_TEXT, "GET"),
        url=_rendered(_URL, Style.REQUEST),
        headers=_with_role(Role.JSON, _rendered(_TEXT_MAP, Style.REQUEST)),
        body=_with_role(Role.JSON, _rendered(_MAP, Style.REQUEST)),
        files=_with_role(Role.JSON, _rendered(_TEXT_MAP, Style.REQUEST)),
        timeout=_with_role(Role.TIME_LIMIT, _default(_INTEGER, 30)),
        follow_redirects=_ON,
        download_filename=_TEMPLATE,
        save_response_as_file=_OFF,
        secret_response_paths=_TEXTS,
    ),
    _block(
        "web_search",
        _KEYS,
        _ERRORS,
        query=replace(_NEEDED_TEMPLATE, bounds=(1, None)),
        provider=_default(_one_of("auto google exa"), "auto"),
        num_results=_default(_between(1, 100, strict=True), 10),
        no_results_error_code=_OUTCOME_CODE,
        no_match_error_code=_OUTCOME_CODE,
        prompt=_TEMPLATE,
        json_schema=_rendered(_SCHEMA),
    ),
    _block(
        "workflow_trigger",
        _KEYS,
        workflow_permanent_id=_NEEDED_TEMPLATE,
        payload=_rendered(_MAP, Style.PAYLOAD),
        wait_for_completion=_ON,
        browser_session_id=_TEMPLATE,
        use_parent_browser_session=_OFF,
    ),
    _block("download_to_s3", url=_required(_URL)),
    _block("upload_to_s3", path=_TEMPLATE_OR_KEY),
    _block(
        "file_upload",
        _STORAGE,
        storage_type=_default(_one_of("s3 azure google_drive sftp"), "s3"),
        azure_folder_path=_TEXT,
    ),
    _block(
        "file_url_parser",
        file_url=_required(_URL),
        file_type=_default(_one_of("auto_detect csv excel pdf image docx zip"), "auto_detect"),
        json_schema=_SCHEMA,
        worksheet=_TEMPLATE,
        force_ocr=_OFF,
    ),
    _block("pdf_parser", file_url=_required(_URL), json_schema=_SCHEMA),
    _block(
        "pdf_fill",
        _KEYS,
        file_url=_required(_URL),
        prompt=_NEEDED_TEMPLATE,
        payload=_with_role(Role.JSON, _rendered(_DATA, Style.REQUEST)),
        llm_key=_TEMPLATE,
    ),
    _block("split_pdf", _KEYS, file_url=_required(_URL), prompt=_NEEDED_TEMPLATE, llm_key=_TEMPLATE),
    _block(
        "print_page",
        _KEYS,
        include_timestamp=_ON,
        custom_filename=_TEMPLATE,
        format=_default(_one_of("A4 Letter Legal Tabloid"), "A4"),
        landscape=_OFF,
        print_background=_ON,
    ),
    _block(
        "data_export",
        _KEYS,
        data=_rendered(_NEEDED_TEXT, Style.RECORDS),
        data_schema=_required(_SCHEMA),
        file_name=_TEMPLATE,
    ),
    _block(
        "send_email",
        dict.fromkeys(SMTP_FIELDS, _KEY),
        sender=_default(_only_if(lambda block: block.get("transport") != "gmail", _TEMPLATE), ""),
        recipients=_required(_EMAILS_OR_KEYS),
        cc=_default(_EMAILS_OR_KEYS, []),
        bcc=_default(_EMAILS_OR_KEYS, []),
        subject=_NEEDED_TEMPLATE,
        body=_with_role(_KEY_IN_EMAIL, _NEEDED_TEMPLATE),
        body_format=_BODY_FORMAT,
        file_attachments=_with_role(Role.KEY_OR_TEXT, _rendered(_TEXTS)),
        transport=_one_of("smtp gmail"),
        credential_id=_TEXT,
        custom_smtp_host=_ADDRESS,
        custom_smtp_port=_between(1, 65535),
        custom_smtp_username=_TEMPLATE,
        custom_smtp_password=_LOOSE,
    ),
    _block(
        "email_inbox",
        _KEYS,
        email_client=_required(_one_of("gmail outlook")),
        credential_id=_TEMPLATE,
        folder=_TEMPLATE,
        prompt=_TEMPLATE,
        sender=_TEMPLATE,
        subject=_TEMPLATE,
        newer_than_days=_INTEGER,
        max_results=_default(_INTEGER, 25),
        include_body=_ON,
        download_attachments=_OFF,
    ),
    _block(
        "human_interaction",
        instructions=_default(_TEMPLATE, "Look over this run, then approve or reject it."),
        positive_descriptor=_default(_TEMPLATE, "Approve"),
        negative_descriptor=_default(_TEMPLATE, "Reject"),
        timeout_seconds=_with_role(Role.TIME_LIMIT, _default(_INTEGER, 7200)),
        sender=_default(_TEXT, "hello@skyvern.com"),
        recipients=_required(_EMAILS),
        subject=_default(_TEMPLATE, "A workflow run is waiting for you"),
        body=_default(_TEMPLATE, "A workflow run has paused and needs your decision."),
        body_format=_BODY_FORMAT,
    ),
    _block("google_sheets_read", _SHEET, _KEYS, has_header_row=_ON),
    _block(
        "google_sheets_write",
        _SHEET,
        _KEYS,
        write_mode=_default(_one_of("append update"), "append"),
        values=_default(_rendered(_TEXT, Style.RECORDS), ""),
        column_mapping=_with_role(Role.DESCRIBES_DATA, _TEXT_MAP),
        create_sheet_if_missing=_OFF,
    ),
]
BLOCK_TYPES = {shape.name: shape for shape in _BLOCK_SHAPES}
UNTYPED_BLOCK = Shape("block", COMMON_BLOCK_FIELDS)
LOOP_TYPES = frozenset(["for_loop", "while_loop"])

COMMON_PARAMETER_FIELDS = {"parameter_type": _NAME, "key": _NAME, "description": _NOTE}
_BITWARDEN = {
    f"bitwarden_{part}_aws_secret_key": _NEEDED_TEXT for part in ("client_id", "client_secret", "master_password")
}


def _parameter(name: str, /, *groups: dict[str, Field], **fields: Field) -> Shape:
    return Shape(name, COMMON_PARAMETER_FIELDS, *groups, fields)


_PARAMETER_SHAPES = [
    _parameter(
        "workflow",
        workflow_parameter_type=_with_role(
            Role.NAME, _required(_one_of("string integer float boolean json file_url credential_id"))
        ),
        default_value=Field((FieldKind.ANY,)),
    ),
    _parameter(
        "credential",
        credential_id=_required(_with_role(Role.KEY_OR_TEXT, _TEXT)),
        credential_ids=_TEXTS,
        selection_strategy=_TEXT,
        fallback_credential_ids=_TEXTS,
        fallback_trigger=_one_of("credential_failures any_failure"),
    ),
    _parameter("context", source_parameter_key=_required(_KEY)),
    _parameter("aws_secret", aws_key=_NEEDED_TEXT),
    _parameter(
        "onepassword",
        vault_id=_required(_LOOSE_OR_KEY),
        item_id=_required(_LOOSE_OR_KEY),
        totp_field_name=_LOOSE_OR_KEY,
        totp_identifier=_TEXT,
    ),
    _parameter(
        "azure_vault_credential",
        vault_name=_required(_LOOSE_OR_KEY),
        username_key=_required(_LOOSE_OR_KEY),
        password_key=_required(_LOOSE_OR_KEY),
        totp_secret_key=_LOOSE_OR_KEY,
    ),
    _parameter(
        "bitwarden_login_credential",
        _BITWARDEN,
        url_parameter_key=_with_role(Role.LOOSE_TEMPLATE, _KEY),
        bitwarden_collection_id=_LOOSE_OR_KEY,
        bitwarden_item_id=_LOOSE_OR_KEY,
        totp_identifier=_TEXT,
    ),
    _parameter(
        "bitwarden_sensitive_information",
        _BITWARDEN,
        bitwarden_collection_id=_required(_LOOSE_OR_KEY),
        bitwarden_identity_key=_required(_LOOSE_OR_KEY),
        bitwarden_identity_fields=_required(_TEXTS),
    ),
    _parameter(
        "bitwarden_credit_card_data",
        _BITWARDEN,
        bitwarden_collection_id=_required(_LOOSE_OR_KEY),
        bitwarden_item_id=_required(_LOOSE_OR_KEY),
    ),
    _parameter("output"),
]
PARAMETER_TYPES = {shape.name: shape for shape in _PARAMETER_SHAPES}
UNTYPED_PARAMETER = Shape("parameter", COMMON_PARAMETER_FIELDS)

LOGIN_SUFFIXES = ("_real_username", "_real_password")
"""Appended to a stored login's key, these give its real values to the blocks that may see secrets."""
LOOP_VARIABLES = frozenset(["current_value", "current_item", "current_index"])
RESERVED_KEYS = LOOP_VARIABLES | {
    "current_date",
    "workflow_title",
    "workflow_id",
    "workflow_permanent_id",
    "workflow_run_id",
    "workflow_run_outputs",
    "workflow_run_summary",
}
RUN_VARIABLES = (RESERVED_KEYS - LOOP_VARIABLES) | {"browser_session_id"}
"""The names that Skyvern gives to every template."""


def fields_with(role: Role) -> frozenset[str]:
    """Return the names of the fields that have this role in the settings, or in any type of block or parameter."""
    shapes = [WORKFLOW, DEFINITION, *BLOCK_TYPES.values(), *PARAMETER_TYPES.values()]
    return frozenset(name for shape in shapes for name, field in shape.fields.items() if role in field.roles)
