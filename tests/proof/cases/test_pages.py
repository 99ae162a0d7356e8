"""The pages of cases in the service: stored with them, run at the gate and on proposals, and erased with them."""

import lzma
import random

import grpc
import pytest
import yaml

from tests.support import portal
from tests.support.access import new_key
from tests.support.page_cases import CASES, CODE, MODEL_DRIVEN, NAME, WRONG_SELECTOR, pages, pages_text, posting_run
from tests.support.turns import DONE, accept, call, send
from workflow_copilot.browser import chromium
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.proof.cases import page_files
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ReplayRunsRequest
from workflow_copilot.v1.cases_pb2 import CasePages, CaseVerdict, GetCasesRequest, UpdateCasesRequest
from workflow_copilot.v1.copilot_pb2 import DeleteChatRequest
from workflow_copilot.v1.workflow_pb2 import (
    CreateWorkflowRequest,
    DeleteWorkflowRequest,
    ListWorkflowsRequest,
    PublishWorkflowRequest,
)
from workflow_copilot.workflow import WorkflowText, load
from workflow_copilot.workflow.simulation.cases.editing import follow_renames

PASSED, INVALID = CaseVerdict.CASE_VERDICT_PASSED, CaseVerdict.CASE_VERDICT_INVALID


async def create(service, text=MODEL_DRIVEN):
    return (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=text))).workflow.workflow_id


async def get(service, workflow_id, name=NAME):
    return await service.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id, pages_name=name))


async def update(service, workflow_id, text, *files):
    revision = (await get(service, workflow_id)).cases.revision
    request = UpdateCasesRequest(workflow_id=workflow_id, yaml=text, base_revision=revision, pages=files)
    return await service.workflows.UpdateCases(request)


async def stored_names(service):
    rows = await service.database.read(lambda tx: tx.all("SELECT name FROM case_pages"))
    return [row["name"] for row in rows]


@pytest.fixture
async def pulled(command, connected, skyvern, tmp_path):
    """The file of the account's one workflow, its id in the service, and a run of it."""
    skyvern_id = skyvern.save(load(MODEL_DRIVEN))
    await command("pull", tmp_path / "workflows")
    (stored,) = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    run_id = posting_run().add_to(skyvern, skyvern_id)
    await connected.activity.GetRun(GetRunRequest(run_id=run_id))
    return tmp_path / "workflows/read-an-invoice.yaml", stored.workflow_id, run_id


async def test_pages_are_kept_while_the_cases_name_them(either_service):
    service, file = either_service, pages()
    workflow_id = await create(service)
    (result,) = (await update(service, workflow_id, CASES)).results
    assert result.verdict == INVALID and "was not sent" in result.reasons[0]
    assert (await update(service, workflow_id, CASES, file, pages("unnamed.pages.json"))).results[0].verdict == PASSED

    for text in (f"{CASES}  - [", f"# From a client that knows no pages.\n{CASES}"):
        answer = await update(service, workflow_id, text)
    assert answer.results[0].verdict == PASSED and [one.name for one in answer.cases.pages] == [NAME]
    assert (await get(service, workflow_id)).pages == file.content
    assert not (await get(service, await create(service))).pages

    await update(service, workflow_id, "cases: [{name: other}]")
    assert await stored_names(service) == []
    await update(service, workflow_id, CASES, file)
    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    assert await stored_names(service) == []


async def test_a_changed_file_of_the_same_name_is_judged_anew(service):
    workflow_id, other = await create(service), pages_text().replace('"sign_in"', '"read"')
    results = [(await update(service, workflow_id, CASES, file)).results[0] for file in (pages(), pages(text=other))]
    assert [result.verdict == PASSED for result in results] == [True, False]


async def test_pages_are_held_to_their_limits(service):
    workflow_id, noise = await create(service), random.Random(1).randbytes(page_files.MAX_PACKED_BYTES)
    large = [CasePages(name=f"{number}.pages.json", content=noise) for number in range(4)]
    named = f"{CASES}# {' '.join(one.name for one in large)}\n"
    await update(service, workflow_id, named, *large[:3])
    too_large = CasePages(name=NAME, content=noise + b"x")
    for file in (large[3], too_large, pages(f"../{NAME}"), CasePages(name=NAME)):
        with pytest.raises(grpc.aio.AioRpcError, match="pages"):
            await update(service, workflow_id, named, file)
    assert len(await stored_names(service)) == 3

    for content, said in [(lzma.compress(b" " * (64 << 20), preset=0), "over the limit"), (b"{}", "xz")]:
        (result,) = (await update(service, workflow_id, CASES, CasePages(name=NAME, content=content))).results
        assert result.verdict == INVALID and said in result.reasons[0]


def test_a_rename_is_noted_for_the_pages_and_taken_back():
    def renamed(cases, old, new):
        old, new = WorkflowText(old), WorkflowText(new)
        return follow_renames(cases, old.workflow, new.workflow, new.limits)

    second = MODEL_DRIVEN.replace("sign_in", "enter").replace("label: post", "label: send")
    third = second.replace("enter", "begin").replace("key: password", "key: word").replace("{{ password", "{{ word")
    cases = renamed(renamed(CASES, MODEL_DRIVEN, second), second, third)
    (case,) = yaml.safe_load(cases)["cases"]
    assert case["renamed"] == {"blocks": {"sign_in": "begin"}, "parameters": {"password": "word"}}
    assert renamed(cases, third, MODEL_DRIVEN) == CASES


async def test_a_proposal_that_renames_keeps_the_case_passing(service, model):
    workflow_id = await create(service)
    await update(service, workflow_id, CASES, pages())
    pairs = [("sign_in", "enter"), ("open_invoice", "open")]
    model.play(
        call("edit_workflow", edits=[{"op": "rename_block", "label": a, "new_label": b} for a, b in pairs]), DONE
    )
    proposal = (await send(service, workflow_id=workflow_id))[-1].completed.proposal
    assert proposal.replay.summary == "1 case still passing" and "sign_in: enter" in proposal.cases_change.yaml
    await accept(service, proposal)
    assert await stored_names(service) == [NAME]


async def test_push_stores_the_pages_and_sends_only_what_changed(command, connected, pulled):
    file, workflow_id, _ = pulled
    file.with_suffix(".cases.yaml").write_text(CASES)
    revisions, first = [], pages_text()
    for text in [first, first.replace("\n", "\r\n"), first.replace("Invoices", "Bills")]:
        file.with_name(NAME).write_bytes(text.encode())
        await command("push", file.parent)
        revisions.append((await get(connected, workflow_id)).cases.revision)
    assert revisions == [1, 1, 2] and page_files.decompress((await get(connected, workflow_id)).pages) == text


async def test_a_case_that_the_model_offers_from_a_run_comes_with_its_pages(command, connected, model, pulled):
    file, workflow_id, run_id = pulled
    model.play(call("offer_cases", cases=[{"name": "real", "from_run": run_id}]), DONE)
    proposal = (await send(connected, workflow_id=workflow_id))[-1].completed.proposal
    assert "adds 1 passing case" in proposal.replay.summary and portal.PASSWORD not in str(proposal)
    await update(connected, workflow_id, "cases: [{name: meanwhile}]")
    (name,) = await stored_names(connected)

    chat_file = file.parent.with_name("chat.yaml")
    await Document(chat_file, print).write_pages(connected, proposal)
    await accept(connected, proposal, merge=True)
    await connected.copilot.DeleteChat(DeleteChatRequest(chat_id=proposal.chat_id))
    await command("pull", file.parent, "--accepted")
    assert name in file.with_suffix(".cases.yaml").read_text()
    assert "INV-1003" in file.with_name(name).read_text() == chat_file.with_name(name).read_text()


async def test_offered_pages_go_with_their_chat(connected, model, pulled):
    _, workflow_id, run_id = pulled
    model.play(call("offer_cases", cases=[{"name": "real", "from_run": run_id}]), DONE)
    proposal = (await send(connected, workflow_id=workflow_id))[-1].completed.proposal
    assert await stored_names(connected) and not (await get(connected, workflow_id)).cases.pages
    await connected.copilot.DeleteChat(DeleteChatRequest(chat_id=proposal.chat_id))
    assert await stored_names(connected) == []


async def test_a_read_key_gets_only_the_names_of_pages(connected, pulled):
    _, workflow_id, run_id = pulled
    await update(connected, workflow_id, CASES, pages())
    key = await new_key(connected, "default", "read")
    saved = await connected.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id, pages_name=NAME), metadata=key)
    run = await connected.activity.GetRun(GetRunRequest(run_id=run_id, with_pages=True), metadata=key)
    assert [one.name for one in saved.cases.pages] == [NAME] and not saved.pages
    assert not run.pages and "read scope" in run.why_no_pages
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=MODEL_DRIVEN)
    assert (await connected.activity.ReplayRuns(request, metadata=key)).report.cases[0].verdict == PASSED


async def gate(service, text):
    request = PublishWorkflowRequest(yaml=text, validate_only=True, cases_yaml=CASES, cases_pages=[pages()])
    return await service.workflows.PublishWorkflow(request)


async def test_without_chromium_the_gate_says_so_and_does_not_refuse(connected, monkeypatch):
    monkeypatch.setenv(chromium.PATH_VARIABLE, "/no/such/program")
    answer = await gate(connected, WRONG_SELECTOR)
    (result,) = answer.replay.cases
    assert not answer.refusals and result.needs_browser and chromium.why_unavailable() in result.reasons[0]


async def test_without_chromium_a_case_is_not_called_broken(connected, pulled, monkeypatch):
    monkeypatch.setenv(chromium.PATH_VARIABLE, "/no/such/program")
    _, workflow_id, _ = pulled
    await update(connected, workflow_id, CASES, pages())
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=CODE)
    summary = (await connected.activity.ReplayRuns(request)).report.summary
    assert "cannot tell for 1 case that passed before" in summary and "breaks" not in summary


@pytest.mark.slow
@pytest.mark.usefixtures("browser")
async def test_push_is_refused_for_a_wrong_selector(command, connected, pulled):
    assert not (await gate(connected, CODE)).refusals
    file, _, _ = pulled
    file.with_suffix(".cases.yaml").write_text(CASES)
    file.with_name(NAME).write_text(pages_text())
    file.write_text(WRONG_SELECTOR)
    said = (await command("push", file.parent, status=1)).output
    assert 'FAILED case "one invoice"' in said and '"Sign in"' in said
