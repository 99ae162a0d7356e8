"""A turn reads and checks each of its texts once, and a cached text serves one organization."""

import pickle
from collections import Counter

import pytest

from tests.support.turns import WORKFLOW, propose, waiting
from workflow_copilot.workers import cache
from workflow_copilot.workflow import Limits, Source
from workflow_copilot.workflow import text as text_module

WITH_A_SECRET = WORKFLOW + "extra_http_headers: {Authorization: Bearer q8Zr41LmXw09Tb7KpA}\n"
LARGE = WORKFLOW + "".join(f"    - {{block_type: wait, label: more_{n}, wait_sec: 1}}\n" for n in range(600))


@pytest.fixture
def counts(service, monkeypatch):
    """Jobs run in this process, pickled as for a worker, so that their reads and checks can be counted."""
    cache.get_text.cache_clear()
    counted = Counter()
    read, diagnose = Source._read, text_module.diagnose

    def counting_read(source):
        counted["read", source.text] += 1
        read(source)

    def counting_diagnose(workflow, **options):
        counted["checked", workflow.source.text] += 1
        return diagnose(workflow, **options)

    async def run_here(job, *args, **kwargs):
        args, kwargs = pickle.loads(pickle.dumps((args, kwargs)))
        return job(*args, **kwargs)

    monkeypatch.setattr(Source, "_read", counting_read)
    monkeypatch.setattr(text_module, "diagnose", counting_diagnose)
    monkeypatch.setattr(service.resources.workers, "run", run_here)
    return counted


@pytest.mark.parametrize("text", [WORKFLOW, WITH_A_SECRET, LARGE], ids=["small", "with a secret", "large"])
async def test_a_change_of_one_field_reads_and_checks_each_text_once(service, model, counts, text):
    proposal = await propose(service, model, workflow_yaml=text)

    assert proposal.workflow_yaml == waiting(10, text)
    assert counts == {(step, each): 1 for step in ("read", "checked") for each in (text, waiting(10, text))}


async def test_a_turn_reads_its_message_in_one_job_and_repeats_no_job(service, model, monkeypatch):
    jobs, run = [], service.resources.workers.run

    async def listing_run(job, *args, **kwargs):
        jobs.append(job.__name__)
        return await run(job, *args, **kwargs)

    monkeypatch.setattr(service.resources.workers, "run", listing_run)
    await propose(service, model, workflow_yaml=WORKFLOW + "description: It may have code.\n")

    assert jobs == ["read_message", "check", "edit", "change_event", "find_replacement", "compare"]


def test_what_was_read_for_one_organization_is_not_given_to_another():
    ours = cache.get_text("ours", WORKFLOW, Limits())

    assert pickle.loads(pickle.dumps(ours)) is ours
    assert cache.get_text("theirs", WORKFLOW, Limits()).workflow is not ours.workflow
    assert cache.get_text("theirs", waiting(6), Limits()).changed_to(WORKFLOW) is not ours


def test_the_cache_is_bounded():
    for number in range(3 * cache.MOST_TEXTS):
        cache.get_text("ours", waiting(number), Limits())

    assert len(cache.get_text.cache) == cache.MOST_TEXTS
