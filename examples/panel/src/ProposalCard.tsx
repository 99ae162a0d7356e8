import { CaseVerdict } from "../gen/workflow_copilot/v1/cases_pb";
import { type Diagnostic, Severity } from "../gen/workflow_copilot/v1/diagnostic_pb";
import { type PartialTest, type Proposal, ProposalState, Verification } from "../gen/workflow_copilot/v1/proposal_pb";
import { ExclusionReason, type ReplayReport, ReplayVerdict } from "../gen/workflow_copilot/v1/replay_pb";
import type { Conversation } from "./conversation";

export function ProposalCard({ chat, proposal }: { chat: Conversation; proposal: Proposal }) {
  const isPending = proposal.state === ProposalState.PENDING;
  const isStale = isPending && chat.stale.value === proposal.proposalId;
  const guesses = proposal.repairs.filter((repair) => repair.guessed);
  return (
    <section class="card" aria-label="Proposal">
      <h3>
        Proposal <span class="tag">{standing(proposal)}</span>
      </h3>
      <Diff text={proposal.unifiedDiff} />
      <Diff text={proposal.casesChange?.unifiedDiff ?? ""} />
      {proposal.truncated && <Note kind="Shortened" text="This proposal is too large to show whole." />}
      {proposal.risks.map(({ message }) => (
        <Note key={message} kind="Risk" text={message} bad />
      ))}
      {proposal.droppedScripts && <Note kind="Scripts" text={proposal.droppedScripts.message} />}
      {proposal.verification === Verification.TEST_PASSED && (
        <Note kind="Passed a full test" text="This text ran to completion on Skyvern." />
      )}
      {proposal.partialTest && <PartlyTested test={proposal.partialTest} />}
      {proposal.testFailure && <Note kind="Failed its test" text={proposal.testFailure} bad />}
      <Diagnostics diagnostics={proposal.diagnostics} />
      {guesses.map(({ message }) => (
        <Note key={message} kind="Guessed" text={message} />
      ))}
      {proposal.replay && <Replay report={proposal.replay} />}
      {proposal.saving?.message && <Note kind="Saving" text={proposal.saving.message} />}
      {proposal.saving?.whyUnproven && <Note kind="Not proven" text={proposal.saving.whyUnproven} bad />}
      {proposal.saving?.whyUnsafe.map((sentence) => (
        <Note key={sentence} kind="Unsafe fallback" text={sentence} bad />
      ))}
      <details class="quiet">
        <summary>The whole workflow</summary>
        <textarea class="code" aria-label="Proposed workflow" rows={12} readOnly value={proposal.workflowYaml} />
      </details>
      {isStale && <Note kind="Out of date" text="The workflow has changed since. A merge keeps both changes." />}
      {isPending && (
        <fieldset disabled={chat.acting.value || chat.underWay.value}>
          <button type="button" class="primary" onClick={() => chat.accept(proposal)}>
            {isStale ? "Merge and accept" : "Accept"}
          </button>
          <button type="button" onClick={() => chat.reject(proposal)}>
            Reject
          </button>
        </fieldset>
      )}
    </section>
  );
}

function standing({ state, acceptedVersion }: Proposal): string {
  if (state === ProposalState.ACCEPTED) return `Accepted as version ${acceptedVersion}`;
  if (state === ProposalState.REJECTED) return "Rejected";
  return state === ProposalState.PENDING ? "Waiting for you" : "Replaced";
}

const LINES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

export function Diff({ text }: { text: string }) {
  if (!text) return null;
  const lines = text.replace(/\n$/, "").split("\n").slice(2); // The first two name the files.
  return (
    <pre class="diff">
      {lines.map((line) => (
        <span class={LINES[line.charAt(0)]}>{line}</span>
      ))}
    </pre>
  );
}

export function Diagnostics({ diagnostics }: { diagnostics: Diagnostic[] }) {
  return diagnostics.map(({ severity, line, message }) => {
    const bad = severity === Severity.ERROR;
    return <Note kind={`${bad ? "Error" : "Warning"}, line ${line}`} text={message} bad={bad} />;
  });
}

function Note({ kind, text, bad }: { kind: string; text: string; bad?: boolean }) {
  return (
    <p class={bad ? "note bad" : "note"}>
      <strong>{kind}:</strong> {text}
    </p>
  );
}

/** A test that held back writes or stopped early, with what it would have sent. */
function PartlyTested({ test }: { test: PartialTest }) {
  return (
    <details class="note plain">
      <summary>
        <strong>Passed a partial test:</strong> {test.message}
      </summary>
      <ul>
        <li>Ran: {test.ranBlockLabels.join(", ") || "no block"}</li>
        {test.heldWrites.map(({ blockLabel, samples }) => (
          <li key={blockLabel}>
            <span class="tag">held back</span> {blockLabel}
            {samples.map((sample) => (
              <small>{sample}</small>
            ))}
          </li>
        ))}
      </ul>
    </details>
  );
}

/** What the change would have done in the runs that really happened, and in the saved cases. */
function Replay({ report }: { report: ReplayReport }) {
  // Beside what recorded pages showed, the summary's count of the runs without pages is enough.
  const runs = [...report.runs, ...report.excludedRuns]
    .filter((run) => run.verdict !== ReplayVerdict.SAME)
    .filter((run) => !(report.pageRunCount && run.verdict === ReplayVerdict.UNKNOWN && run.needsPages && !run.pages));
  const cases = report.cases.filter((result) => result.verdict !== CaseVerdict.PASSED);
  const harms = report.brokenCount + report.doesLessCount > 0 || report.runs.some((run) => run.pages?.differs);
  const breaks = harms || cases.some((result) => result.passedBefore || result.added);
  return (
    <details class={breaks ? "note bad" : "note plain"} open={breaks}>
      <summary>
        <strong>Replay:</strong> {report.summary}
      </summary>
      <ul>
        {runs.map(({ runId, verdict, difference, reason, assumptions, pages }) => (
          <li key={runId}>
            <span class="tag">{ReplayVerdict[verdict]?.toLowerCase()}</span> {runId}
            {pages?.line ? `, line ${pages.line}` : ""}
            {pages?.exclusionReason === ExclusionReason.SITE_CHANGED && " (from before the site changed)"}
            {pages?.exclusionReason === ExclusionReason.OTHER_DRAFT && " (a test of another draft)"}
            {[difference, reason, ...assumptions].filter(Boolean).map((sentence) => (
              <small>{sentence}</small>
            ))}
          </li>
        ))}
        {cases.map(({ name, verdict, reasons }) => (
          <li key={name}>
            <span class="tag">{CaseVerdict[verdict]?.toLowerCase()}</span> {name}
            {reasons.map((sentence) => (
              <small>{sentence}</small>
            ))}
          </li>
        ))}
        {report.sameCount > 0 && <li>{report.sameCount} unchanged</li>}
      </ul>
    </details>
  );
}
