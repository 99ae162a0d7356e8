"""A simulation knows what the download folder holds, or says what it assumes. runs/files_* has what Skyvern did."""

import json

import pytest

from tests.support.sketch import block, loop, workflow
from workflow_copilot.workflow.simulation.dry_run import dry_run
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.unknown import Unknown

FOLDER = "SKYVERN_DOWNLOAD_DIRECTORY"
TABLE = {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}}
GET = block("get", "file_download", url="https://a.com", navigation_goal="Download the bill")
STORE = block("store", "upload_to_s3", path=FOLDER)
S3 = {"s3_bucket": "bills", "aws_access_key_id": "id", "aws_secret_access_key": "key"}


def run(*blocks, http=None, **results):
    return dry_run(workflow(*blocks), {}, {}, json.dumps({"blocks": results, "http": http or {}})).simulation


def downloaded(*urls):
    return {"output": {"downloaded_file_urls": list(urls)}}


def read(address, block_type="file_url_parser", **fields):
    return block("read", block_type, file_url=address, **fields)


def test_an_empty_folder_is_sent_as_nothing():
    last = run(GET, STORE, get=downloaded()).steps[-1]
    assert (last.output, last.note) == ([], "the run has downloaded no file, so it sends nothing")


def test_each_file_of_each_pass_is_sent():
    simulation = run(loop("each", "{{ [1, 2] }}", GET), STORE, get=[downloaded("a", "b"), downloaded("c")])
    assert len(simulation.outputs["store"]) == 3


@pytest.mark.parametrize("user", [STORE, read("{{ get_output.downloaded_file_urls[0] }}")])
def test_a_folder_that_is_not_known_is_assumed_to_have_a_file(user):
    last = run(block("open", "navigation", url="https://a.com", navigation_goal="Sign in"), GET, user).steps[-1]
    assert isinstance(last.output, Unknown)
    assert last.assumed == 'it succeeds, and block "get" has put a file in the download folder'


@pytest.mark.parametrize(("code", "is_known"), [("await page.click('a')", False), ("total = 1", True)])
def test_only_code_that_uses_the_page_may_download(code, is_known):
    assert (run(block("calc", "code", code=code), STORE).outputs["store"] == []) is is_known


@pytest.mark.parametrize("address", ["get_output", "{{ get_output.downloaded_files[0].url }}"])
@pytest.mark.parametrize("url", ["bill.csv", "file:///tmp/bill.csv", "s3://mine/bill.csv"])
def test_an_address_that_a_case_makes_up_for_a_download_is_taken(address, url):
    assert run(GET, read(address), get=downloaded(url)).outcome is Outcome.COMPLETED
    assert run(GET, read(address), get=downloaded()).outcome is Outcome.FAILED


def test_the_urls_follow_from_the_files():
    simulation = run(GET, read("{{ get_output.downloaded_file_urls[0] }}"), get={"output": {"downloaded_files": [{}]}})
    assert simulation.outcome is Outcome.COMPLETED


@pytest.mark.parametrize(("link", "outcome"), [("/bills/7.pdf", "failed"), ("https://a.com/bills/7.pdf", "completed")])
def test_an_address_from_a_response_is_judged(link, outcome):
    find = block("find", "http_request", url="https://a.com/newest")
    simulation = run(find, read("{{ find_output.body.link }}"), http={"GET /newest": {"body": {"link": link}}})
    assert simulation.outcome.value == outcome


def test_a_form_on_skyverns_own_disk_is_an_assumption():
    simulation = run(read("/srv/forms/w9.pdf", "pdf_fill", prompt="Fill it in"))
    assert simulation.outcome is Outcome.COMPLETED
    assert "self-hosted" in simulation.steps[0].assumed
    assert run(read("{{ '' }}/w9.pdf", "pdf_fill", prompt="Fill it in")).outcome is Outcome.FAILED


@pytest.mark.parametrize(("urls", "outcome"), [([], "completed"), (["a"], "failed")])
def test_a_blank_key_matters_only_with_a_file_to_send(urls, outcome):
    keys = S3 | {"aws_access_key_id": "{{ '' }}"}
    assert run(GET, block("send", "file_upload", **keys), get=downloaded(*urls)).outcome.value == outcome
    assert run(GET | keys | {"download_target": "s3"}, get=downloaded(*urls)).outcome.value == outcome


def test_a_bad_bucket_fails_an_upload_only_if_it_is_known_to_have_a_file():
    send = block("send", "file_upload", **S3 | {"s3_bucket": "s3://bills"})
    simulation = run(block("open", "goto_url", url="https://a.com"), send)
    assert simulation.outcome is Outcome.UNKNOWN
    assert "so it fails unless the run has downloaded no file" in simulation.message
    assert run(GET, send, get=downloaded("a")).outcome is Outcome.FAILED


def test_a_download_renders_its_storage_only_if_it_sends():
    broken = GET | S3 | {"path": "{{ nothing.here }}"}
    assert run(broken).outcome is Outcome.COMPLETED
    simulation = run(broken | {"download_target": "s3"})
    assert (simulation.outcome, simulation.outputs) == (Outcome.FAILED, {"get": None})


def test_an_extraction_exports_what_it_read():
    it = block("it", "extraction", url="https://a.com", data_extraction_goal="Read", export_enabled=True)
    simulation = run(it | {"export_data_schema": TABLE}, STORE, it={"output": {"extracted_information": [{}, {}]}})
    export = simulation.outputs["it"]["export"]
    assert (export["file_name"], export["row_count"], export["columns"]) == ("it.parquet", 2, ["id"])


def test_a_record_of_a_download_that_was_not_sent_on():
    recorded = {"fails": "Failed to send", "output": {"status": "completed", "downloaded_file_urls": ["a"]}}
    assert run(GET | S3 | {"download_target": "s3"}, get=recorded).outputs == {"get": None}


def test_the_files_of_a_zip_can_be_read_and_are_not_sent():
    unzip = block("unzip", "file_url_parser", file_url="{{ 'https://a.com/all.zip' }}")
    members = [{"file_name": "a.csv"}, {"file_name": "b.csv", "file_path": "/made/up/b.csv"}]
    each = loop("each", "unzip_output", read("{{ current_value.file_path }}"))
    simulation = run(unzip, each, STORE, unzip={"output": members})
    assert (simulation.outcome, simulation.outputs["store"]) == (Outcome.COMPLETED, [])


def test_a_downloads_name_is_no_address_even_where_no_check_can_tell():
    got = {"output": {"downloaded_files": [{"filename": "bill.csv"}]}}
    assert run(GET, read("{{ get_output.downloaded_files[0].filename | lower }}"), get=got).outcome is Outcome.FAILED
