"""Generates the blocks that read, make and move files, for the differential test.

A case says what the site holds, what the model answers and whether a server takes an upload. It never says that Skyvern
refuses a path or a schema, or what the download folder holds: the simulator must work those out.
"""

from typing import Any, NamedTuple

from conformance.simulation.documents import DOCUMENTS, FORM_FIELD, PAGES
from conformance.simulation.scene import SENDER
from conformance.simulation.values import Names
from conformance.simulation.workflows import Family, Maker
from conformance.testbed import Json

FOLDER = "SKYVERN_DOWNLOAD_DIRECTORY"
_WRONG_ADDRESSES = [
    "", " ", "{{ row.link }}", "{{ row.link.url }}", "{{ rows }}", "{{ none }}", "bill.?", "bills/{{ count }}.?",
    "./bill.?", "~/bill.?", "/home/pat/bill.?", "/home/pat/{{ count }}.?", "C:\\Users\\pat\\bill.?",
    "file:///home/pat/bill.?", "ftp://127.0.0.1/bill.?", "s3://my-bucket/bill.?", f"{FOLDER}/bill.?",
    f"{{{{ {FOLDER} }}}}", f"{{{{ {FOLDER} }}}}/bill.?", FOLDER,
]  # fmt: skip
_FIRST_URL = "{{ ?.downloaded_file_urls[0] }}"
_REFERENCES = {
    "http_request": [*["{{ ?.file_path }}"] * 4, "file://{{ ?.file_path }}", "{{ ?.file_name }}", "{{ ? }}", "?"],
    "data_export": ["{{ ?.file_path }}", _FIRST_URL, "{{ ?.downloaded_file_urls }}", "{{ ?.file_name }}"],
    "pdf_fill": ["{{ ?.file_path }}", _FIRST_URL, "?", "{{ ? }}", "{{ ?.downloaded_files[0].filename }}"],
    "file_download": [_FIRST_URL, _FIRST_URL, "?", "{{ ? }}", "{{ ?.downloaded_file_urls[1] }}"],
    "split_pdf": ["{{ ?.documents[0].file_path }}", "{{ ?.documents[1].file_path }}", "{{ ?.documents }}"],
}
"""The ways, right and wrong, in which a block may name the file of an earlier one, whose output is the `?`."""
_FAILS = {"fails": "the world does not play along"}
_NO_FIELDS = {"fields": {}, "skipped_fields": []}
_COLUMNS = {"name": {"type": "string"}, "id": {"type": ["number", "null"]}}
_WRONG_COLUMNS = [
    {}, {"id": "number"}, {"id": {}}, {"id": {"type": "float"}}, {"id": {"type": ["string", "number"]}},
    {"tags": {"type": "array"}}, {"extra": {"type": "object"}},
]  # fmt: skip
_RECORDS = [
    *["{{ rows }}"] * 6, "{{ S }}", "{{ S | tojson }}", "[{{ row }}]", "[]", '[{"name": "{{ word }}"}]', "{{ row }}",
    "{{ rows | json }}", "{{ row.rows }}", "{{ row.rows | default([]) }}", "{{ none }}", "rows", "{{ L }}",
]  # fmt: skip


class Source(NamedTuple):
    """A file as a block names it."""

    address: str
    ending: str
    """The ending that says what it holds. It is "" if the file is not there."""


def _served(maker: Maker, ending: str) -> str:
    path = f"/file/{maker.count}.{ending}"
    maker.scene.site[path] = (DOCUMENTS[ending].media_type, DOCUMENTS[ending].content)
    return "{{ api }}" + path


def _earlier(maker: Maker, *endings: str) -> list[tuple[Json, str]]:
    """List the blocks before the newest one that save a file with one of these endings, each with that ending."""
    found = []
    for block in maker.blocks[:-1]:
        if block.get("save_response_as_file"):
            found.append((block, block["url"].rpartition(".")[2]))
        elif block["label"].startswith(("export", "fill", "split", "fetch")):
            found.append((block, {"data_export": "parquet", "file_download": "csv"}.get(block["block_type"], "pdf")))
    return [(block, ending) for block, ending in found if ending in endings]


def _source(maker: Maker, *endings: str, is_local: bool = False) -> Source:
    """Choose a file of the site or of an earlier block, and name it rightly or wrongly."""
    rng = maker.rng
    ending = rng.choice([one for one in endings if one in DOCUMENTS])
    if (earlier := _earlier(maker, *endings)) and maker.chance(0.8 if is_local else 0.6):
        block, ending = rng.choice(earlier)
        return Source(rng.choice(_REFERENCES[block["block_type"]]).replace("?", f"{block['label']}_output"), ending)
    if maker.chance(0.25):
        address = rng.choice(_WRONG_ADDRESSES).replace("?", ending)
    elif maker.chance(0.1) and not is_local:
        return Source(f"{{{{ api }}}}/file/gone.{ending}", "")
    else:
        address = _served(maker, ending)
    if maker.chance(0.15):
        maker.parameter(f"link{maker.count}", "string", address)
        address = f"link{maker.count}"
    return Source(address, ending)


def _after(block: Json, names: Names, *fields: str) -> tuple[Json, Names]:
    """Return a block with what later templates may ask of its output, whichever way it ended."""
    output = f"{block['label']}_output"
    tests = [f"{output} is defined", f"{output} is none", f"{output} is mapping"]
    return block, names.adding(bool=tests, any=[*tests[:2], *(output + field for field in fields)])


def _schema(maker: Maker, block: Json) -> Json:
    """Give a parser a schema and the model a reply, and return what the world then does."""
    data = {"name": maker.rng.choice(["Ada", "a b"]), "id": maker.rng.randrange(3)}
    fits = maker.chance(0.85)
    schema = {"type": "object", "description": maker.script([data if fits else {"id": "x"}]), "properties": _COLUMNS}
    wrong = [{"type": "dict"}, {"required": "id"}, {"properties": {"id": "number"}}, {"type": "{{ 'object' }}"}]
    block["json_schema"] = schema | (maker.rng.choice(wrong) if maker.chance(0.2) else {})
    return {"output": data} if fits else _FAILS


def save(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("http_request", "save")
    ending = maker.rng.choice(["csv", "csv", "pdf", "pdf", "xlsx"])
    is_there = maker.chance(0.85)
    url = _served(maker, ending) if is_there else f"{{{{ api }}}}/file/gone.{ending}"
    name = maker.rng.choice(["bill", "bill {{ count }}", "a/b:c", "bill{{ current_index }}"])
    block |= {"url": url, "save_response_as_file": True, "download_filename": f"{name}.{ending}"}
    maker.scene.http[f"GET {url.removeprefix('{{ api }}')}"] = {"status": 200 if is_there else 404}
    if maker.chance(0.1):
        maker.definition["workflow_system_prompt"] = maker.rng.choice(["Be brief, {{ word }}.", "{{ row.link.url }}"])
    return _after(block, names, ".file_name", ".error_type")


def parser(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("file_url_parser", "parse")
    address, ending = _source(maker, "csv", "csv", "xlsx", "docx", "pdf", "zip", "parquet")
    document = DOCUMENTS.get(ending, DOCUMENTS["csv"])
    block["file_url"] = address
    result: Json = {"output": document.data}
    if maker.chance(0.35) and ending != "zip":
        result = _schema(maker, block)
    elif ending == "zip":
        result = {"output": [{"file_name": name} for name in document.data]}
        block |= {"json_schema": {"type": "dict"}} if maker.chance(0.3) else {}
    elif ending == "pdf" and "api" not in address:
        result = {}  # What Skyvern wrote into a PDF is not the world's to say.
    if maker.chance(0.4):
        block["file_type"] = maker.rng.choice([document.kind, document.kind, "csv", "image"])
    if maker.chance(0.2):
        block["worksheet"] = maker.rng.choice(["Orders", "{{ 'Orders' }}", "Other", "{{ row.link.url }}"])
    lacks_the_sheet = ending == "xlsx" and block.get("worksheet") == "Other"
    maker.results[block["label"]] = _FAILS if not ending or lacks_the_sheet or "image" in block.values() else result
    fields = [".status", ".errors | map(attribute='error_code') | list"]
    return _after(block, names, *fields, *([".id", "[0].file_name" if ending == "zip" else "[0]"] if result else []))


def pdf_parser(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("pdf_parser", "read")
    block["file_url"], ending = _source(maker, *["pdf"] * 6, "csv")
    result = _schema(maker, block)
    maker.results[block["label"]] = result if ending == "pdf" else _FAILS
    return _after(block, names, ".id", ".name")


def _pdf_with_prompt(maker: Maker, names: Names, block: Json, reply: Json, result: Json) -> None:
    block["file_url"], ending = _source(maker, *["pdf"] * 6, "csv")
    if block["block_type"] == "pdf_fill" and "documents[" in block["file_url"]:
        block["file_url"] = _served(maker, "pdf")  # A part of a PDF has no form, and filling it would need OCR.
    block["prompt"] = f"{maker.script([reply])} {names.fill(maker.rng, '{{ T }}')}"
    # These two blocks would read a file of Skyvern's own machine, which has none at the generated paths.
    given = maker.given.get(block["file_url"]) or _default_of(maker, block["file_url"]) or block["file_url"]
    is_on_no_disk = given in [one.replace("?", ending) for one in _WRONG_ADDRESSES if one.startswith("/")]
    maker.results[block["label"]] = result if ending == "pdf" and not is_on_no_disk else _FAILS


def _default_of(maker: Maker, key: str) -> Any:
    return next((one.get("default_value") for one in maker.parameters if one["key"] == key), None)


def pdf_fill(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("pdf_fill", "fill")
    fields = {FORM_FIELD: "Ada"} if maker.chance(0.85) else {}
    filled = {"output": {"fields": fields, "fill_mode": "acroform"}}
    _pdf_with_prompt(maker, names, block, {"fields": fields}, filled if fields else _FAILS | {"output": _NO_FIELDS})
    if maker.chance(0.6):
        block["payload"] = maker.rng.choice([{"name": names.template(maker.rng)}, names.template(maker.rng)])
    return _after(block, names, ".fields", ".downloaded_file_urls | length")


def split_pdf(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("split_pdf", "split")
    folder = maker.rng.choice(["", "", "parts"])
    plan = [
        {"name": f"{block['label']}-{page}.pdf", "folder": folder, "start_page": page, "end_page": page}
        for page in range(1, 1 + maker.rng.choice([1, 1, PAGES]))
    ]
    documents = [{"name": one["name"], "folder": folder} for one in plan]
    _pdf_with_prompt(maker, names, block, {"documents": plan}, {"output": {"documents": documents}})
    return _after(block, names, ".document_count", ".downloaded_files | map(attribute='filename') | list")


def data_export(maker: Maker, names: Names) -> tuple[Json, Names]:
    rng, block = maker.rng, maker.start("data_export", "export")
    record = {"type": "object", "properties": _COLUMNS if maker.chance(0.85) else rng.choice(_WRONG_COLUMNS)}
    schema = {"type": "array", "items": record} if maker.chance(0.93) else record
    block |= {"data": names.fill(rng, rng.choice(_RECORDS)), "data_schema": schema}
    if maker.chance(0.5):
        block["file_name"] = rng.choice(["rows", "rows.PARQUET", "{{ word }}", "a/b.csv", "{{ row.link }}", " . "])
    lists = [f"{block['label']}_output.downloaded_files"] * maker.chance(0.3)
    block, names = _after(block, names, ".file_name", ".row_count", ".columns", ".downloaded_files[0].filename")
    return block, names.adding(number=[f"{files} | tojson | length * 0" for files in lists])


def download_to_s3(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("download_to_s3", "keep")
    block["url"], ending = _source(maker, "csv", "pdf", "parquet")
    maker.results |= {} if ending else {block["label"]: _FAILS}
    return _after(block, names, " is string")


def upload_to_s3(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("upload_to_s3", "store")
    block["path"] = FOLDER if maker.chance(0.5) else _source(maker, "csv", "pdf", "parquet", is_local=True).address
    return _after(block, names, " | length")


def _storage(maker: Maker, block: Json, choice: str) -> None:
    """Fill in where a block sends its files. Only S3 has a stand-in, which takes every upload."""
    rng = maker.rng
    kind = block[choice] = rng.choice(["s3"] * 6 + ["azure", "sftp", "google_drive"])
    fields = {
        "s3": {
            "s3_bucket": rng.choice(["bills"] * 6 + ["bills/2026", "s3://bills"]),
            "aws_access_key_id": "a",
            "aws_secret_access_key": "b",
        },
        # Each of these lacks what Skyvern needs, at the latest when it has a file to send.
        "azure": {"azure_storage_account_name": "My Account", "azure_storage_account_key": "k"},
        "sftp": {"sftp_host": "{{ row.link }}", "sftp_username": "pat", "sftp_password": "p"},
        "google_drive": {"google_credential_id": "{{ row.link }}"},
    }[kind]
    block |= fields | ({"azure_blob_container_name": "bills"} if kind == "azure" else {})
    if maker.chance(0.25):
        block[rng.choice(list(fields))] = rng.choice([None, "", "{{ row.link }}", "{{ row.link.url }}"])
    if maker.chance(0.4):
        block["path"] = rng.choice(["bills/{{ count }}", "/a//b/", FOLDER, "word", "{{ row.link.url }}"])
    if maker.chance(0.05):
        block["endpoint_url"] = "127.0.0.1:1"


def file_upload(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("file_upload", "send")
    _storage(maker, block, "storage_type")
    if maker.chance(0.15):
        block["prompt"] = maker.script([{"reasoning": "None fits.", "files_to_upload": []}])
        maker.results[block["label"]] = {"output": []}
    return _after(block, names, " | length")


def file_download(maker: Maker, names: Names) -> tuple[Json, Names]:
    if len(maker.others) > len(FAMILY):  # A run that is given a browser would excuse other families' blocks.
        return save(maker, names)
    block = maker.start("file_download", "fetch")
    name, page = f"bill{maker.count}.csv", f"/page/bills{maker.count}"
    maker.scene.site[f"/file/{name}"] = ("application/octet-stream", DOCUMENTS["csv"].content)
    maker.scene.site[page] = ("text/html", f'<a href="/file/{name}" download>The bill</a>'.encode())
    block |= {"url": "{{ api }}" + page, "navigation_goal": 'Click "The bill".', "max_steps_per_run": 2}
    maker.scene.has_downloads = True
    _storage(maker, block, "download_target")
    if maker.chance(0.2):
        block["download_target"] = "website"
    maker.results[block["label"]] = {"output": {"downloaded_files": [{}]}}
    return _after(block, names, ".status")


def each_file(maker: Maker, names: Names) -> tuple[Json, Names]:
    exports = [block["label"] for block in maker.blocks if block["block_type"] == "data_export"]
    if not exports:
        return data_export(maker, names)
    block = maker.start("for_loop", "files")
    field, url = maker.rng.choice(
        [("downloaded_file_urls", "current_value"), ("downloaded_files", "current_value.url")]
    )
    block["loop_variable_reference"] = f"{exports[-1]}_output.{field}"
    block["loop_blocks"] = [maker.start("download_to_s3", "keep") | {"url": f"{{{{ {url} }}}}"}]
    return block, names


def attach(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("send_email", "mail")
    address, ending = _source(maker, "csv", "pdf", "parquet") if maker.chance(0.7) else Source(FOLDER, "csv")
    block |= {"custom_smtp_host": "127.0.0.1", "custom_smtp_port": maker.mail_port, "sender": SENDER}
    block |= {"recipients": ["books@example.com"], "subject": "Bills", "body": "Attached."}
    block["file_attachments"] = [address, *[maker.rng.choice(["", FOLDER])] * maker.chance(0.2)]
    # This server keeps its files on its own disk, and an email takes no file:// URL.
    maker.results |= {block["label"]: _FAILS} if not ending or "downloaded_file_urls[0]" in address else {}
    return _after(block, names, ".success")


def post(maker: Maker, names: Names) -> tuple[Json, Names]:
    block = maker.start("http_request", "post")
    label = block["label"]
    address, ending = _source(maker, "csv", "pdf", "parquet")
    block |= {"method": "POST", "url": f"{{{{ api }}}}/{label}", "body": {"count": "{{ count }}"}}
    block["files"] = {"bill": address if ending else _served(maker, "csv")}
    maker.scene.http[f"POST /{label}"] = {"status": 201}
    return _after(block, names, ".status_code")


FAMILY: Family = {
    save: 4,
    data_export: 3,
    parser: 4,
    pdf_parser: 1.5,
    pdf_fill: 2,
    split_pdf: 2,
    download_to_s3: 1.5,
    upload_to_s3: 2,
    file_upload: 3,
    file_download: 0.3,
    each_file: 0.7,
    attach: 1.5,
    post: 1.5,
}
