"""Cuts the answer to RerunIncident to the size that a client accepts. It drops details before it drops any run."""

from collections.abc import Iterator

from workflow_copilot.text import clip
from workflow_copilot.v1 import activity_pb2 as pb

ANSWER_BYTES = (4 << 20) - 10_000
"""What the runs may take of a client's default limit. The rest is for the response's other fields."""
_FRAME_BYTES = 5


def fit(response: pb.RerunIncidentResponse, reruns: list[pb.Rerun], max_bytes: int = ANSWER_BYTES) -> None:
    """Add the runs to a response. Each gets an equal share of the room that the smaller ones leave."""
    room = max_bytes
    for index, rerun in enumerate(sorted(reruns, key=_size)):
        cuts = _cuts(rerun)
        while _size(rerun) > room // (len(reruns) - index) and next(cuts, False):
            rerun.shortened = True
        room -= _size(rerun)
    omitted = set()
    by_need = sorted(reruns, key=lambda rerun: rerun.state == pb.RERUN_STATE_STARTED_BEFORE)
    while room < 0:
        omitted.add((rerun := by_need.pop()).run_id)
        room += _size(rerun)
    response.reruns.extend(rerun for rerun in reruns if rerun.run_id not in omitted)
    response.omitted_run_count = len(omitted)


def _size(rerun: pb.Rerun) -> int:
    return rerun.ByteSize() + _FRAME_BYTES


def _cuts(rerun: pb.Rerun) -> Iterator[bool]:
    """Make a run smaller one step at a time, the least useful part first. Its first hold's reason always stays."""
    del rerun.effects[3:], rerun.holds[3:], rerun.earlier_run_ids[:-3]
    yield True
    del rerun.effects[:], rerun.holds[1:]
    yield True
    for hold in rerun.holds:
        hold.description = clip(hold.description, 200)
    yield True
    rerun.inputs_json = ""
    yield True
    rerun.problem = ""
    del rerun.earlier_run_ids[:]
    for hold in rerun.holds:
        hold.description = hold.block_label = ""
    yield True
