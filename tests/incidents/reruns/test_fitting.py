"""The answer fits a client's limit, and loses details before it loses runs."""

from workflow_copilot.incidents.reruns.fitting import fit
from workflow_copilot.v1 import activity_pb2 as pb


def held(number, size):
    rerun = pb.Rerun(run_id=f"wr_{number:018}", held=True, state=pb.RERUN_STATE_HELD, inputs_json='{"order": 1}')
    for _ in range(size):
        rerun.effects.add(block_label="post", description="POST " * 60)
        rerun.holds.add(reason=pb.RERUN_HOLD_REASON_REPEATS_WRITE, description="It would post again. " * 20)
    return rerun


def test_five_thousand_runs_keep_their_inputs_and_their_first_reason():
    fit(response := pb.RerunIncidentResponse(), [held(number, 10 if number else 1) for number in range(5000)])
    assert response.ByteSize() < 4 << 20 and len(response.reruns) == 5000 and not response.omitted_run_count
    assert all(rerun.inputs_json and rerun.holds[0].description for rerun in response.reruns)
    assert [rerun.shortened for rerun in response.reruns[:2]] == [False, True]


def test_when_even_the_ids_do_not_fit_the_runs_that_were_started_before_go_first():
    before = [pb.Rerun(run_id=f"old_{number:018}", state=pb.RERUN_STATE_STARTED_BEFORE) for number in range(50)]
    fit(response := pb.RerunIncidentResponse(), [*before, *(held(number, 1) for number in range(50))], 2500)
    assert response.ByteSize() <= 2500 and response.omitted_run_count == 100 - len(response.reruns) > 0
    assert sum(rerun.held and rerun.holds[0].reason > 0 for rerun in response.reruns) == 50
