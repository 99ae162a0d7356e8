"""Chooses the few elements that show a person what page code did on a run's pages."""

from collections.abc import Sequence

from workflow_copilot.browser.playback import Playback
from workflow_copilot.proof.pages.world import Call
from workflow_copilot.proof.replay.trials import Trial
from workflow_copilot.v1.replay_pb2 import FoundElement

MAX_ELEMENTS = 10


def found_elements(
    trial: Trial, playback: Playback, calls: Sequence[Call], decisive: Call | None
) -> list[FoundElement]:
    """List what the calls found, once for each line and method. The strings are yet to be redacted and cut.

    `decisive` is the call that the verdict is about, if one is. It stands for its line, and is never left out.
    """
    by_place: dict[tuple[str, int, str], tuple[Call, FoundElement]] = {}
    for call in calls:
        if call.sighting is None:
            continue
        step = trial.steps[call.step_number]
        place = step.label, call.line, call.name
        recorded = playback.used_instead(call.sighting, call.name)
        if place not in by_place or call is decisive or recorded:
            found = FoundElement(
                block_label=step.label,
                line=trial.workflow.line_of_code(trial.block(step), call.line),
                action=call.name,
                element=playback.describe(call.sighting),
                url=playback.address_of(call.sighting),
                recorded_element=recorded,
            )
            by_place[place] = call, found
    listed = list(by_place.values())

    def rank(index: int) -> tuple[bool, bool, bool]:
        call, found = listed[index]
        is_telling = call is decisive or bool(found.recorded_element)
        return index != len(listed) - 1, not is_telling, call.name.startswith("wait_for")

    return [listed[index][1] for index in sorted(sorted(range(len(listed)), key=rank)[:MAX_ELEMENTS])]
