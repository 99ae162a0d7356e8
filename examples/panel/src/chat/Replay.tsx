// What a proposal would have done in the runs that really happened, and in the saved cases.

import { type CaseResult, CaseVerdict } from "../../gen/workflow_copilot/v1/cases_pb";
import type { Proposal } from "../../gen/workflow_copilot/v1/proposal_pb";
import {
  ExclusionReason,
  type FoundElement,
  type ReplayReport,
  ReplayVerdict,
  type RunReplay,
} from "../../gen/workflow_copilot/v1/replay_pb";
import { type Label, List, plural, Tag, visible } from "../parts";

const VERDICTS: Partial<Record<ReplayVerdict, Label>> = {
  [ReplayVerdict.SAME]: ["same", "plain"],
  [ReplayVerdict.CHANGED]: ["changed", "warn"],
  [ReplayVerdict.FIXED]: ["fixed", "good"],
  [ReplayVerdict.BROKEN]: ["broken", "bad"],
  [ReplayVerdict.UNKNOWN]: ["unknown", "warn"],
};

const EXCLUSIONS: Partial<Record<ExclusionReason, string>> = {
  [ExclusionReason.SITE_CHANGED]: "It is from before the site changed, so it does not count.",
  [ExclusionReason.OTHER_DRAFT]: "It tested another draft, so it does not count.",
};

function verdictOf(run: RunReplay): Label | undefined {
  const tone = run.alreadyBroken || run.pages?.exclusionReason ? "plain" : "bad";
  if (run.verdict === ReplayVerdict.BROKEN) return ["broken", tone];
  if (run.doesLess) return ["does less", tone];
  return run.pages?.differs ? ["differs", tone] : VERDICTS[run.verdict];
}

const isNewlyFailing = ({ verdict, passedBefore, added, siteChanged }: CaseResult) =>
  verdict !== CaseVerdict.PASSED && (passedBefore || added) && !siteChanged;

/** The harm that a proposal would do, in a few words for each kind. What its base does too is not its harm. */
export function harmsOf({ replay, risks, testFailure }: Proposal): string[] {
  const runs = replay?.runs.filter((run) => !run.alreadyBroken) ?? [];
  const cases = replay?.cases.filter(isNewlyFailing) ?? [];
  const counted: [words: string, found: unknown[], noun: string][] = [
    ["Breaks", runs.filter((run) => run.verdict === ReplayVerdict.BROKEN), "run"],
    ["Breaks", cases.filter((one) => !one.added && !one.isRule), "case"],
    ["Fails", cases.filter((one) => one.added), "new case"],
    ["Switches off", cases.filter((one) => !one.added && one.isRule), "rule"],
    ["Does less in", runs.filter((run) => run.doesLess), "run"],
    ["Differs in", runs.filter((run) => run.pages?.differs), "run"],
  ];
  return [
    ...counted.map(([words, found, noun]) => (found.length ? `${words} ${plural(found.length, noun)}` : "")),
    risks.length ? "Risks a secret" : "",
    testFailure && "Failed a test",
  ].filter(Boolean);
}

export function Replay({ report }: { report: ReplayReport }) {
  const runs = [...report.runs, ...report.excludedRuns].filter((run) => isTelling(run, report));
  const cases = report.cases.filter((result) => result.verdict !== CaseVerdict.PASSED);
  // Runs with one outcome are listed once.
  const outcomes = [...Map.groupBy(runs, (run) => `${verdictOf(run)} ${!run.pages} ${sentencesOf(run)}`).values()];
  const harms = runs.some((run) => verdictOf(run)?.[1] === "bad") || cases.some(isNewlyFailing);
  const summary = (
    <>
      <strong>Replay:</strong> {visible(report.summary)}
    </>
  );
  if (!runs.length && !cases.length) return <p class="note plain">{summary}</p>;
  return (
    <details class={harms ? "note bad" : "note plain"} open>
      <summary>{summary}</summary>
      <List items={cases} first={3}>
        {(result) => (
          <li>
            <Tag label={[CaseVerdict[result.verdict]!.toLowerCase(), isNewlyFailing(result) ? "bad" : "warn"]} />{" "}
            {result.isRule ? "Rule" : "Case"}: {visible(result.name) || "the cases cannot be read"}
            {result.reasons.map((sentence) => (
              <small>{visible(sentence)}</small>
            ))}
            {result.siteChanged && <small>{EXCLUSIONS[ExclusionReason.SITE_CHANGED]}</small>}
            {!result.siteChanged && !isNewlyFailing(result) && (
              <small>It does not pass without the proposal either.</small>
            )}
          </li>
        )}
      </List>
      <List items={outcomes} first={3}>
        {(alike) => <Outcome runs={alike} />}
      </List>
    </details>
  );
}

/** The summary's count is enough for runs that are simply the same, and for those without pages beside those with. */
function isTelling(run: RunReplay, report: ReplayReport): boolean {
  if (run.pages) return true;
  if (run.verdict === ReplayVerdict.SAME) return run.wrongData || run.fellBack || !run.completed;
  return !(report.pageRunCount && run.verdict === ReplayVerdict.UNKNOWN && run.needsPages);
}

function sentencesOf(run: RunReplay): string[] {
  const isSame = run.verdict === ReplayVerdict.SAME;
  return [
    run.difference,
    run.reason,
    isSame && run.wrongData && "Its data would still be wrong.",
    isSame && !run.completed && "It would still fail.",
    isSame && run.fellBack && "It would still need its fallback.",
    run.alreadyBroken && "The workflow does this already, without the proposal.",
    run.pages && EXCLUSIONS[run.pages.exclusionReason],
    ...run.assumptions,
  ].filter(Boolean) as string[];
}

function Outcome({ runs }: { runs: RunReplay[] }) {
  const run = runs.find((one) => one.pages?.elements.length) ?? runs[0]!;
  const line = run.pages?.line || run.line;
  const elements = run.pages?.elements ?? [];
  return (
    <li>
      <Tag label={verdictOf(run)} /> {runs.length > 1 ? `${plural(runs.length, "run")}, such as` : "Run"} {run.runId}
      {run.pages && ", on recorded pages"}
      {line > 0 && run.verdict !== ReplayVerdict.SAME && `, at line ${line}`}
      {sentencesOf(run).map((sentence) => (
        <small>{visible(sentence)}</small>
      ))}
      {elements.length > 0 && <ol class="elements">{elements.map(Found)}</ol>}
    </li>
  );
}

function Found({ line, blockLabel, action, element, recordedElement }: FoundElement) {
  return (
    <li>
      {line ? `Line ${line}` : blockLabel}: {action} found <code>{visible(element)}</code>
      {recordedElement && (
        <>
          , but the run used <code>{visible(recordedElement)}</code>
        </>
      )}
    </li>
  );
}
