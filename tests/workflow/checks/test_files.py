"""The checks find the paths, exports and storage settings that Skyvern refuses, and pass those that it takes."""

import pytest

from tests.support.sketch import block, findings, loop, parameter, workflow

FOLDER = "SKYVERN_DOWNLOAD_DIRECTORY"
TABLE = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}}
MAIL = {"sender": "us@example.com", "recipients": ["a@example.com"], "subject": "Bills", "body": "Attached."}
S3 = {"s3_bucket": "bills", "aws_access_key_id": "{{ link }}", "aws_secret_access_key": "{{ link }}"}
READERS = {
    "parser": lambda address: block("it", "file_url_parser", file_url=address),
    "pdf_parser": lambda address: block("it", "pdf_parser", file_url=address),
    "fill": lambda address: block("it", "pdf_fill", file_url=address, prompt="Fill it in"),
    "split": lambda address: block("it", "split_pdf", file_url=address, prompt="One for each page"),
    "keep": lambda address: block("it", "download_to_s3", url=address),
    "upload": lambda address: block("it", "upload_to_s3", path=address),
    "mail": lambda address: block("it", "send_email", **MAIL, custom_smtp_host="a.com", file_attachments=[address]),
    "gmail": lambda address: block(
        "it", "send_email", **MAIL, transport="gmail", credential_id="goac_1", file_attachments=[address]
    ),
    "post": lambda address: block("it", "http_request", method="POST", url="https://a.com", files={"bill": address}),
}


def found_in(*blocks):
    text = workflow(
        block("get", "file_download", url="https://a.com", navigation_goal="Download the bill"),
        block("save", "http_request", url="https://a.com/bill.pdf", save_response_as_file=True),
        block("call", "http_request", url="https://a.com/bills"),
        block("parts", "split_pdf", file_url="https://a.com/all.pdf", prompt="One for each bill"),
        block("table", "data_export", data="[]", data_schema=TABLE),
        *blocks,
        parameters=[parameter("link")],
    )
    return [found for found in findings(text) if found.rule != "unused-parameter"]


@pytest.mark.parametrize(
    ("readers", "address", "words"),
    [
        (" ".join(READERS), "/home/pat/bill.pdf", "outside the run's download folder"),
        (" ".join(READERS), "/home/pat/{{ link }}.pdf", "outside the run's download folder"),
        (" ".join(READERS), "bill.pdf", "neither a URL nor a path inside"),
        (" ".join(READERS), "bills/{{ link }}.pdf", "neither a URL nor a path inside"),
        (" ".join(READERS), "bill_{{ link }}.pdf", "neither a URL nor a path inside"),
        (" ".join(READERS), "~/Downloads/bill.pdf", "neither a URL nor a path inside"),
        (" ".join(READERS), "C:\\Users\\pat\\bill.pdf", "Windows path"),
        (" ".join(READERS), "\\\\server\\bills\\{{ link }}", "Windows path"),
        (" ".join(READERS), "ftp://a.com/bill.pdf", 'the scheme "ftp"'),
        (" ".join(READERS), "{{ save_output.file_name }}", "only a file's name"),
        (" ".join(READERS), "{{ get_output.downloaded_file_urls }}", "is a list"),
        (" ".join(READERS), "{{ call_output }}", "is a mapping"),
        ("parser keep post", "file:///home/pat/bill.pdf", "outside the run's download folder"),
        ("parser keep mail post", "s3://my-bucket/bill.pdf", "not in Skyvern's own storage"),
        ("parser keep gmail post", FOLDER, "not the download folder in that field"),
        ("parser fill", f"{FOLDER}/bill_{{{{ link }}}}.pdf", "not the download folder in that field"),
        ("upload mail", f"{FOLDER}/bill.pdf", "only when it is alone"),
        ("upload", "https://a.com/bill.pdf", 'the scheme "https"'),
        ("upload", "{{ get_output.downloaded_file_urls[0] }}", "is a URL, and not a path"),
        ("mail post", "a.com/bill.pdf", "neither a URL nor a path inside"),
        ("parser fill split", "{{ get_output }}", "finds no file"),
        ("pdf_parser keep mail", "get_output", "is a mapping"),
        ("parser pdf_parser fill", "{{ table_output.file_path }}", "Parquet"),
        ("parser", "https://a.com/letter.doc?v=2", "old format"),
        ("fill split", "/srv/forms/w9.pdf", "only a self-hosted Skyvern"),
    ],
)
def test_a_file_that_skyvern_cannot_get(readers, address, words):
    for reader in readers.split():
        [found] = found_in(READERS[reader](address))
        assert (found.rule, words in found.message) == ("unusable-file", True), found.message


@pytest.mark.parametrize(
    ("readers", "address"),
    [
        (" ".join(READERS), "{{ link }}"),
        (" ".join(READERS), "{{ link }}/bill.pdf"),
        (" ".join(READERS), "{{ save_output.file_path }}"),
        (" ".join(READERS), "{{ parts_output.documents[0].file_path }}"),
        (" ".join(READERS), "{{ call_output.body.link }}"),
        (" ".join(READERS), "/data/downloads/{{ workflow_run_id }}/bill.pdf"),
        (" ".join(READERS), "{% if link %}{{ link }}{% else %}bill.pdf{% endif %}"),
        ("parser pdf_parser fill split keep upload mail gmail", "link"),
        ("parser pdf_parser fill split keep mail gmail post", "https://a.com/bill.pdf"),
        ("parser pdf_parser fill split keep mail gmail post", "https://{{ link }}/bill.pdf"),
        ("parser pdf_parser fill split keep mail gmail post", "www.a.com/bill.pdf"),
        ("parser pdf_parser fill split keep mail gmail post", "{{ get_output.downloaded_file_urls | first }}"),
        ("parser pdf_parser fill split keep mail gmail post", "s3://skyvern-uploads/production/o_12/bill.pdf"),
        ("parser keep", "a.com/bill.pdf"),
        ("parser keep", "files.{{ link }}/bill.pdf"),
        ("parser keep", "HTTPS://a.com/bill.pdf"),
        ("parser keep gmail", "file_384430212391591428"),
        ("parser keep post", "file://{{ save_output.file_path }}"),
        ("parser fill split", "get_output"),
        ("parser fill split", "{{ save_output }}"),
        ("parser fill split", "{{ parts_output }}"),
        ("keep upload mail post", "{{ table_output.file_path }}"),
        ("upload mail", FOLDER),
        ("mail gmail", ""),
    ],
)
def test_a_file_that_it_may_get(readers, address):
    for reader in readers.split():
        assert [found.message for found in found_in(READERS[reader](address))] == []


@pytest.mark.parametrize(
    ("reader", "address", "suggestion"),
    [
        ("parser", "{{ get_output }}", "{{ get_output.downloaded_file_urls[0] }}"),
        ("parser", "{{ get_output.downloaded_files }}", "{{ get_output.downloaded_files[0].url }}"),
        ("parser", "{{ get_output.downloaded_files[0].filename }}", "{{ get_output.downloaded_files[0].url }}"),
        ("upload", "{{ save_output.file_name }}", "{{ save_output.file_path }}"),
        ("pdf_parser", "save_output", "{{ save_output.file_path }}"),
        ("mail", "bill.pdf", FOLDER),
        ("upload", f"{{{{ {FOLDER} }}}}", FOLDER),
    ],
)
def test_the_suggestion_mends_it(reader, address, suggestion):
    [found] = found_in(READERS[reader](address))
    assert found.suggestion == suggestion
    assert found_in(READERS[reader](suggestion)) == []


def test_the_folder_in_braces_is_not_offered_to_a_parser():
    [found] = found_in(READERS["parser"](f"{{{{ {FOLDER} }}}}/bill.pdf"))
    assert (found.suggestion, "downloaded_file_urls" in found.message) == ("", True)


def test_a_loop_over_downloaded_files():
    [found] = found_in(loop("each", "get_output.downloaded_files", READERS["parser"]("{{ current_value.url }}")))
    assert (found.rule, found.suggestion) == ("unresolved-loop", "get_output.downloaded_file_urls")
    for over in ("get_output.downloaded_file_urls", "{{ get_output.downloaded_files | map(attribute='url') | list }}"):
        assert found_in(loop("each", over, READERS["parser"]("{{ current_value }}"))) == []


def with_columns(**columns):
    return {"type": "array", "items": {"type": "object", "properties": columns}}


@pytest.mark.parametrize(
    ("data", "schema", "words"),
    [
        ("[]", TABLE["items"], "list of mappings"),
        ("[]", with_columns(), "no properties"),
        ("[]", with_columns(id="string"), "properties.id"),
        ("[]", with_columns(id={"type": "float"}), "properties.id"),
        ("[]", with_columns(id={"type": ["string", "number"]}), "properties.id"),
        ("[]", with_columns(tags={"type": "array"}), "tags.items"),
        ("[]", with_columns(extra={"type": "object"}), "no properties"),
        ("call_output", TABLE, "not a list in JSON"),
        ("{{ call_output }}", TABLE, "is a mapping"),
        ("{{ call_output.body | json }}", TABLE, "| tojson"),
        ("{{ call_output.body }}", with_columns(id={"type": ["integer", "null"]}, rows=TABLE), None),
        ("[{{ call_output }}]", TABLE, None),
        ("{{ call_output.body | tojson }}", TABLE, None),
    ],
)
def test_an_export(data, schema, words):
    export = {"export_records": data, "export_data_schema": schema}
    for it in (
        block("it", "data_export", data=data, data_schema=schema),
        block("it", "extraction", data_extraction_goal="Read the rows", export_enabled=True, **export),
    ):
        found = [(one.rule, words in one.message) for one in found_in(it)]
        assert found == ([("invalid-export", True)] if words else [])
    assert found_in(block("it", "extraction", data_extraction_goal="Read the rows", **export)) == []


@pytest.mark.parametrize(
    ("kind", "fields", "rule"),
    [
        ("s3", S3 | {"s3_bucket": "s3://bills"}, "invalid-storage"),
        ("s3", S3 | {"endpoint_url": "storage.example.com"}, "invalid-storage"),
        ("s3", S3 | {"aws_access_key_id": " "}, "invalid-storage"),
        ("s3", S3 | {"s3_bucket": ""}, "empty-field"),
        ("azure", {"azure_storage_account_name": "My Account"}, "invalid-storage"),
        ("azure", {"azure_storage_account_name": "myaccount1"}, None),
        ("s3", S3 | {"s3_bucket": "bills/2026", "endpoint_url": "https://{{ link }}", "path": "/bills/"}, None),
    ],
)
def test_a_place_to_send_files(kind, fields, rule):
    if kind == "azure":
        fields = fields | {"azure_storage_account_key": "{{ link }}", "azure_blob_container_name": "bills"}
    download = block("it", "file_download", navigation_goal="Download the bill", **fields)
    for it in (block("it", "file_upload", storage_type=kind, **fields), download | {"download_target": kind}):
        assert [found.rule for found in found_in(it)] == ([rule] if rule else [])
    assert found_in(download) == []


@pytest.mark.parametrize("block_type", ["file_url_parser", "pdf_parser"])
def test_a_parsers_schema(block_type):
    it = block("it", block_type, file_url="https://a.com/bill.pdf", json_schema={"type": "float"})
    assert [found.rule for found in found_in(it)] == ["unusable-json-schema"]
    assert found_in(it | {"json_schema": {"type": "number"}}) == []


def test_the_schema_of_a_zip_is_not_used():
    assert found_in(block("it", "file_url_parser", file_url="https://a.com/all.zip", json_schema={"type": "x"})) == []


@pytest.mark.parametrize("address", ["bill", "{{ bill }}"])
def test_a_default_that_skyvern_cannot_get(address):
    def rules(default):
        reader = block("read", "file_url_parser", file_url=address)
        return [one.rule for one in findings(workflow(reader, parameters=[parameter("bill", default)]))]

    assert rules("/home/pat/bill.csv") == ["unusable-file"]
    assert rules("https://files.example/bill.csv") == []
