"""The tools that simulate the draft: on one case, on past runs, and on new cases that the model wants to add.

The model can read the workflow's saved cases and rules, but no tool can change or drop one.
"""

import hashlib
from typing import Any

from pydantic import Field

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.agent.tools.draft import excerpt
from workflow_copilot.copilot.agent.tools.runs import find_run
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.proof.cases.from_run import case_with_pages
from workflow_copilot.proof.cases.page_files import FETCH_SECONDS, PagesError
from workflow_copilot.proof.cases.saved import Passed, compare_results
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.proof.report import case_lines, details
from workflow_copilot.proof.rules.stored import past_runs_line
from workflow_copilot.proof.savings import doubts
from workflow_copilot.runs import chains, repository
from workflow_copilot.text import clip, plural
from workflow_copilot.workers.pool import CapExceeded
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.simulation.cases.editing import add_cases, cases_text
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.page_names import PAGES_SUFFIX, plain_name
from workflow_copilot.workflow.simulation.cases.rules import may_have_rules
from workflow_copilot.workflow.simulation.dry_run import MEMORY_BYTES, SECONDS

MAX_CASES_CHARS = 20_000
MAX_OFFERED_CHARS = 40_000


class DryRun(Tool):
    name = "dry_run"

    case: dict[str, Any] = Field(default_factory=dict)

    def summary(self) -> str:
        return "Walk through the draft with sample values"

    async def run(self, turn: TurnContext) -> ToolOutput:
        draft, run_code = turn.for_worker(turn.draft.text), turn.settings.simulate_code
        case = self.case | {"today": self.case.get("today") or turn.today}
        try:
            steps = await turn.resources.workers.run_capped(
                draft_jobs.simulate, draft, case, run_code, seconds=SECONDS, memory_bytes=MEMORY_BYTES
            )
        except CapExceeded as problem:
            return ToolOutput(f"The dry run was stopped: {problem}", f"Stopped: {problem}", ok=False)
        except CaseError as error:
            mistake = f"{error.field or 'the case'}: {error.message}"
            return ToolOutput(f"The case has a mistake at {mistake}", "Stopped: the case has a mistake", ok=False)
        return excerpt("dry_run", steps)


class ReplayRuns(Tool):
    name = "replay_runs"

    def summary(self) -> str:
        return "Replay past runs"

    async def run(self, turn: TurnContext) -> ToolOutput:
        report = await turn.replay()
        text = section("replay", "\n".join([report.summary, *details(report)]))
        if saving := await turn.checker.saving(report):
            text += "\n" + section("saving", "\n".join(filter(None, [saving.message, *doubts(saving)])))
        return ToolOutput(prompt.notice("replayed", report=text), report.summary)


class ReadCases(Tool):
    name = "read_cases"

    first_line: int = Field(default=1, ge=1)

    def summary(self) -> str:
        return "Read the workflow's cases"

    async def run(self, turn: TurnContext) -> ToolOutput:
        yaml = (await turn.checker.cases()).change.yaml
        if not yaml:
            return ToolOutput(prompt.notice("no_cases"), "There are none")
        shown = await turn.resources.workers.run(_masked_from_line, turn.for_worker(yaml), self.first_line)
        return ToolOutput(prompt.notice("cases_read", cases=section("cases", shown)), "Done")


def _masked_from_line(cases: WorkflowText, first_line: int) -> str:
    rest = "\n".join(cases.masked.text.split("\n")[first_line - 1 :])
    shown = clip(rest, MAX_CASES_CHARS)
    next_line = first_line + max(shown.count("\n"), 1)
    return shown + (f"\n(Cut here. Read on from line {next_line}.)" if shown != rest else "")


class OfferCases(Tool):
    name = "offer_cases"

    cases: list[dict[str, Any]] = Field(default_factory=list, max_length=20)
    always: list[dict[str, Any]] = Field(default_factory=list)

    def summary(self) -> str:
        cases = [plural(len(self.cases), "new case")] if self.cases or not self.always else []
        rules = [plural(len(self.always), "new rule")] if self.always else []
        return f"Offer {' and '.join(cases + rules)}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        if not self.cases and not self.always:
            turn.draft.offered_cases = ""
            return ToolOutput("No new case is offered.", "None is offered")
        from_runs = [case for case in self.cases if case.keys() == {"name", "from_run"}]
        written = [case for case in self.cases if case not in from_runs]
        if not all("name" in case and "expect" in case for case in written):
            return _cases_refused('each needs a "name" and an "expect", or only a "name" and "from_run"')
        if from_runs and (await turn.checker.checked()).errors:
            return _cases_refused("the draft has errors, so fix those first")
        if len(str(self.cases + self.always)) > MAX_OFFERED_CHARS:
            return _cases_refused(f"together they may have {MAX_OFFERED_CHARS:,} characters")
        yaml = await turn.resources.workers.run(cases_text, written, self.always)
        try:
            for case in from_runs:
                more = await _case_from_run(turn, str(case["from_run"]), str(case["name"]))
                yaml = await turn.resources.workers.run(add_cases, yaml, more, turn.settings.limits)
            rebased = await turn.checker.cases_with(yaml)
        except CaseError as error:
            return _cases_refused(error.message)
        except (CannotReplay, CapExceeded) as why:
            return _cases_refused(f"no case can be written from a run: {why}")
        except PagesError as error:
            return _cases_refused(f"a run's file of pages {error}")
        # A new rule must hold in the saved cases too, and a saved rule in the new cases.
        has_rules, saved = may_have_rules(rebased.change.yaml), turn.checker.saved_cases
        result = await saved.run(turn.draft.text, rebased.change.yaml if has_rules else yaml)
        if result.workflow_errors:
            return _cases_refused("the draft has errors, so fix those first")
        new_cases = result.cases[len(result.cases) - len(self.cases) :]
        new_rules = result.rules[len(result.rules) - len(self.always) :]
        found = [result.cases_error, *(case.mistake for case in new_cases), *(rule.mistake for rule in new_rules)]
        if mistakes := [mistake.message for mistake in found if mistake]:
            return _cases_refused("; ".join(mistakes[:5]))
        turn.draft.offered_cases = yaml
        passing = sum(case.verdict is Verdict.PASSED for case in result.cases)
        summary = f"{passing} of {len(result.cases)} pass" if result.cases else "Done"
        past = map(past_runs_line, await saved.broken_by_past_runs(turn.draft.text, yaml))
        lines = case_lines(compare_results(Passed.of(result), result))
        report = section("results", "\n".join([summary, *lines, *past]))
        return ToolOutput(prompt.notice("cases_offered", report=report), summary)


async def _case_from_run(turn: TurnContext, run_id: str, name: str) -> str:
    """Write a run's case as `add-case` does, and store its pages. Raises CannotReplay, PagesError or Unavailable."""
    resources, run = turn.resources, await find_run(turn, run_id)
    (kept,) = await chains.get(resources, turn.organization, [run.run_id], FETCH_SECONDS)
    ran = await repository.text_that_ran(resources, turn.organization, run)
    # A name of its own keeps the file from replacing a saved one, or being erased with another chat.
    digest = hashlib.sha256(turn.row.chat_id.encode() + kept.packed).hexdigest()[:6]
    file = f"{plain_name(run.run_id)}.{digest}{PAGES_SUFFIX}"
    draft, that_ran = turn.for_worker(turn.draft.text), turn.for_worker(ran) if ran else None
    yaml, pages = await resources.workers.run(case_with_pages, run, kept.packed, draft, name, file, that_ran=that_ran)
    if pages:
        await turn.checker.saved_cases.offer_pages(turn.row.chat_id, file, pages)
    return yaml


def _cases_refused(problem: str) -> ToolOutput:
    return ToolOutput(prompt.notice("cases_refused", problem=section("problem", problem)), "Refused", ok=False)
