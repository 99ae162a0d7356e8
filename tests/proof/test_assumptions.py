from workflow_copilot.proof.assumptions import as_sentences
from workflow_copilot.proof.report import PASSED, SAME, make_report
from workflow_copilot.v1.cases_pb2 import CaseResult
from workflow_copilot.v1.replay_pb2 import RunReplay

HIDING, TEXT = (f"the site's styles, which were not recorded, {what}" for what in ("hide nothing", "keep the case"))
PAUSE, PASSWORD = "the pause is long enough", "the password is the run's"


def test_a_summary_names_each_assumption_of_its_runs_and_cases_once():
    runs = [RunReplay(verdict=SAME, assumptions=as_sentences(one)) for one in ([HIDING], [TEXT, PAUSE, HIDING])]
    of_cases = ([HIDING, TEXT], [HIDING, TEXT, PASSWORD])
    cases = [CaseResult(verdict=PASSED, assumption=" ".join(as_sentences(one))) for one in of_cases]
    summary = make_report(runs, 2, cases, stopped_early=False).summary
    assert summary.split("; it is assumed that ")[1:] == [f"{HIDING}, and keep the case", PAUSE, PASSWORD]
