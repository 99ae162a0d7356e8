"""Turns a model-driven workflow on Django's admin into code, through the service, and runs both on new inputs.

Three runs are recorded and synced. A scripted turn reads their costs and pages, and writes code from the first locator
that is offered for each action; only the three lines that read the data are given. The code must be SAME on all three.
It is accepted and published, with the old blocks as its fallback. On new inputs the site must get the same requests and
data as from the model-driven workflow, with no model call. Skyvern asks its model once for each new block's caption,
which is not counted.

The workflows are then timed by Skyvern's own clock, and so is the same code with no fallback. In the long form, that
code must be 10 times as fast as a model that takes 3 seconds for each call, which is a guess at a real one.
"""

import textwrap
from dataclasses import dataclass
from datetime import datetime
from statistics import mean

import yaml

from conformance.page_replay import copilot_model, offline, recording, sites
from conformance.page_replay.flows import DJANGO
from conformance.page_replay.live import Effect
from conformance.page_replay.model import FlowModel
from conformance.page_replay.sites import LEDGER, Site
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, Testbed, expect, open_testbed
from tests.support.turns import accept, send
from workflow_copilot.v1.activity_pb2 import GetCostsRequest, SyncRunsRequest
from workflow_copilot.v1.costs_pb2 import Sameness
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest, PublishWorkflowRequest

RECORDED_RUNS = 3
"""The flow's further inputs are those that the code has not seen."""
MODEL_SECONDS = 3
"""How long the scripted model takes to answer when it stands for a real one. It is a guess, and was not measured."""
LEAST_SPEED_UP = 10
"""Of the code with no fallback, beside that model."""
ALONE = "with no fallback"


@dataclass(frozen=True)
class TimedRun:
    seconds: float
    model_calls: int
    effect: Effect
    """What the site received. Its output is what was posted on."""


def timed_run(server: SkyvernServer, skyvern_id: str, site: Site, number: int, model_seconds: float = 0) -> TimedRun:
    """Run a workflow with Skyvern's default settings. The time is Skyvern's own, from the run's start to its end."""
    site.reset()
    FlowModel.prompts, FlowModel.seconds = [], model_seconds
    state = recording.run(server, skyvern_id, DJANGO.parameters(site.url, number))
    took = datetime.fromisoformat(state["finished_at"]) - datetime.fromisoformat(state["started_at"])
    posted = [request.body for request in site.received if request.target == LEDGER]
    return TimedRun(took.total_seconds(), len(FlowModel.prompts), Effect.of(site.received, posted))


async def turn_into_code(testbed: Testbed, skyvern_id: str) -> str:
    """Have a turn write the code, and publish its proposal. Returns the code."""
    service = testbed.service
    workflow = (await service.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))).workflow
    synced = await service.activity.SyncRuns(SyncRunsRequest())
    expect(synced.run_count == RECORDED_RUNS, f"a sync stores the {RECORDED_RUNS} model-driven runs")
    costs = (await service.activity.GetCosts(GetCostsRequest(workflow_id=workflow.workflow_id))).report.blocks
    driven = costs[: len(DJANGO.steps)]
    expect(
        all(block.cost.seconds and block.cost.tokens for block in driven), "each browser block has seconds and tokens"
    )
    acting = [block for block in driven if block.label != DJANGO.extraction.label]
    expect(all(block.sameness == Sameness.SAMENESS_SAME for block in acting), "and those that act always do the same")

    testbed.model.script = copilot_model.answer
    events = await send(service, "Make this workflow cheaper", workflow_id=workflow.workflow_id)
    results = [request["messages"][-1]["content"][0] for request in testbed.model.requests[1:]]
    expect(results and not any(result.get("is_error") for result in results), "each tool that the model calls answers")
    proposal = events[-1].completed.proposal
    code = yaml.safe_load(proposal.workflow_yaml)["workflow_definition"]["blocks"][0]["code"]
    print(textwrap.indent(code, " " * 9))
    replay = proposal.replay
    is_same = replay.same_count == replay.page_run_count == RECORDED_RUNS
    expect(is_same, f"code from the offered locators is SAME on all: {replay.summary}")
    expect(proposal.saving.different_input_count == RECORDED_RUNS, f"what it saves: {proposal.saving.message}")
    expect(not proposal.hold_reasons, "nothing holds the proposal")
    expect(sites.PASSWORD not in str(testbed.model.requests), "the copilot's model never saw the password")
    await accept(service, proposal)
    await service.workflows.PublishWorkflow(PublishWorkflowRequest(workflow_id=workflow.workflow_id))
    return str(code)


def without_fallback(code: str) -> Json:
    """Return the workflow with the code under the last model-driven block's label, and none of those blocks."""
    document = DJANGO.document()
    keys = list(DJANGO.parameters("", 0))
    block = {"label": DJANGO.extraction.label, "block_type": "code", "code": code, "parameter_keys": keys}
    document["workflow_definition"]["blocks"][: len(DJANGO.steps)] = [block]
    return document


async def check(server: SkyvernServer, is_short: bool) -> dict[str, bool]:
    """Check the story. Returns the target for speed and whether it is met, which the short form only prints."""
    with sites.running(DJANGO.app) as site:
        skyvern_id, by_model_id = (recording.create(server, DJANGO.document()) for _ in range(2))
        for number in range(RECORDED_RUNS):
            recording.run(server, skyvern_id, DJANGO.parameters(site.url, number), **recording.QUICK)
        async with open_testbed(server, site.url, **offline.PATIENT) as testbed:
            code = await turn_into_code(testbed, skyvern_id)

        unseen = range(RECORDED_RUNS, RECORDED_RUNS + 1 if is_short else len(DJANGO.inputs))
        forms = {"with its fallback": skyvern_id, ALONE: recording.create(server, without_fallback(code))}
        by_code = {form: [timed_run(server, one, site, number) for number in unseen] for form, one in forms.items()}
        calls = sum(run.model_calls for runs in by_code.values() for run in runs)
        expect(not calls, "on inputs that it has not seen, the code calls no model")

        ratios = {}
        for model_seconds in (0,) if is_short else (0, MODEL_SECONDS):
            by_model = [timed_run(server, by_model_id, site, number, model_seconds) for number in unseen]
            theirs, effects = mean(run.seconds for run in by_model), [run.effect for run in by_model]
            print(f"       A run with {by_model[0].model_calls} model calls of {model_seconds} s takes {theirs:.1f} s.")
            for form, runs in by_code.items():
                ours = mean(run.seconds for run in runs)
                ratios[form] = theirs / ours
                claim = f"the code {form} does the same in {ours:.1f} s, {ratios[form]:.1f} times as fast"
                expect([run.effect for run in runs] == effects, f"{claim}, and posts {runs[0].effect.output}")
    target = f"the code {ALONE} is {ratios[ALONE]:.1f} times as fast; the target is {LEAST_SPEED_UP}"
    return {} if is_short else {target: ratios[ALONE] >= LEAST_SPEED_UP}
