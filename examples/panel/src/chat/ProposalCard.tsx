import { useMemo } from "preact/hooks";
import { HoldReason, type Proposal, ProposalState, Verification } from "../../gen/workflow_copilot/v1/proposal_pb";
import { CopyButton, Diagnostics, Diff, type Label, List, Missing, Note, Tag, Time, Yaml } from "../parts";
import { reasonOf } from "../state/api";
import { type Conversation, previewOfMerge } from "../state/conversation";
import { harmsOf, Replay } from "./Replay";

const DO_IT_AGAIN = "Make the same change again, on the workflow as it is now.";

const STATES: Partial<Record<ProposalState, Label>> = {
  [ProposalState.PENDING]: ["Waiting for you", "accent"],
  [ProposalState.ACCEPTED]: ["Accepted", "good"],
  [ProposalState.REJECTED]: ["Rejected", "plain"],
  [ProposalState.SUPERSEDED]: ["Replaced", "plain"],
};

const HOLDS: Record<Exclude<HoldReason, HoldReason.UNSPECIFIED>, string> = {
  [HoldReason.UNATTENDED]: "The copilot drafted this fix by itself.",
  [HoldReason.UNSAVED_CHANGES]: "It includes changes that were not saved.",
  [HoldReason.OLD_ERRORS]: "The workflow still has errors.",
  [HoldReason.GUESSED_REPAIR]: "One of its repairs is a guess.",
  [HoldReason.RISK]: "It would send a secret somewhere new.",
  [HoldReason.STALE_BASE]: "The workflow changed while it was made.",
  [HoldReason.TEST_FAILED]: "A test run failed.",
  [HoldReason.BREAKS_PAST_RUNS]: "It would break what worked before.",
  [HoldReason.TOO_MANY_VERSIONS]: "Your organization has as many versions as it may keep.",
  [HoldReason.DOES_LESS]: "A good run would now skip a write, or hide a failure.",
  [HoldReason.REPLAY_STOPPED]: "Its replay stopped early.",
  [HoldReason.UNTRIED_PAGE_CODE]: "Neither recorded pages nor a test has tried its browser code.",
  [HoldReason.NO_EVIDENCE]: "Nothing shows that it fixes the incident.",
  [HoldReason.WORSE_AFTER_MERGE]: "A merge with later changes made it worse.",
  [HoldReason.UNPROVEN_REPLACEMENT]: "Too few runs show that its code does what the model did.",
  [HoldReason.UNSAFE_FALLBACK]: "Its fallback could submit something twice.",
  [HoldReason.DIFFERS_ON_PAGES]: "On recorded pages, its code does not do what the run did.",
};

/** Shows what Accept would store. If the workflow has changed since, that is the merged text, with its own replay. */
export function ProposalCard({ chat, stored }: { chat: Conversation; stored: Proposal }) {
  const isPending = stored.state === ProposalState.PENDING;
  const { isOutdated, version } = chat.live.value!;
  const needsMerge = isPending && Boolean(isOutdated);
  const merge = useMemo(() => (needsMerge ? previewOfMerge(stored) : undefined), [needsMerge, version]);
  const clashes = Boolean(merge?.error) && ["MERGE_CONFLICT", "STALE_CASES"].includes(reasonOf(merge?.error));
  const proposal = merge?.value ?? stored;
  const harms = harmsOf(proposal);
  const isUnderWay = chat.target.value.as !== "message";
  const isCurrent = isPending || stored.turnId === chat.latest.value?.turnId;

  return (
    <div class={`card proposal stack ${harms.length && isPending ? "harmful" : ""}`}>
      <h3 class="row">
        Proposal <Tag label={clashes ? ["Out of date", "warn"] : STATES[stored.state]} />
        {harms.map((harm) => (
          <Tag label={[harm, "bad"]} />
        ))}
      </h3>
      {isCurrent ? (
        <Content proposal={proposal} />
      ) : (
        <details>
          <summary>What it changed, and its proof</summary>
          <Content proposal={proposal} />
        </details>
      )}
      {isPending && proposal.holdReasons.length > 0 && (
        <Note kind="Held for a person" tone="plain">
          {proposal.holdReasons.map((reason) => HOLDS[reason as keyof typeof HOLDS] ?? "").join(" ")}
        </Note>
      )}
      {clashes && (
        <Note kind="Out of date">
          The workflow is now at version {version}, and its changes clash with these. So this cannot be accepted.
        </Note>
      )}
      {merge?.value && (
        <Note kind="Merged">The workflow has changed since. This shows the proposal on top of version {version}.</Note>
      )}
      {merge && !clashes && <Missing live={merge} />}
      <div id={stored.proposalId} tabIndex={-1}>
        {isPending ? (
          <fieldset class="row" disabled={chat.action.busy.value || Boolean(chat.outbox.sending.value) || isUnderWay}>
            {clashes ? (
              <button type="button" class="primary" onClick={() => chat.send(DO_IT_AGAIN)}>
                Make it again on version {version}
              </button>
            ) : (
              <button
                type="button"
                class={harms.length ? "danger" : "primary"}
                disabled={merge && !merge.value}
                onClick={() => chat.accept(stored, needsMerge)}
              >
                {needsMerge ? "Merge and accept" : "Accept"}
                {harms.length > 0 && " anyway"}
              </button>
            )}
            <button type="button" onClick={() => chat.reject(stored)}>
              Reject
            </button>
            {isUnderWay && <small>You can decide once the turn below has ended.</small>}
          </fieldset>
        ) : (
          <Decision proposal={stored} />
        )}
      </div>
    </div>
  );
}

/** It takes the place of the buttons, which is where the user is looking. */
function Decision({ proposal: { state, acceptedVersion, decideActor, decideTime } }: { proposal: Proposal }) {
  if (state === ProposalState.SUPERSEDED) return <small>A later turn replaced or withdrew it.</small>;
  const isAccepted = state === ProposalState.ACCEPTED;
  return (
    <Note tone={isAccepted ? "good" : "plain"}>
      {isAccepted ? `Accepted as version ${acceptedVersion}` : "Rejected"}
      {decideActor && ` by ${decideActor}`}, <Time of={decideTime} />.
      {isAccepted && " Accepting does not publish it to Skyvern."}
    </Note>
  );
}

function Content({ proposal }: { proposal: Proposal }) {
  const { saving, partialTest } = proposal;
  const warnings = [
    ...proposal.risks.map(({ message }) => ["Risk", message, "bad"] as const),
    ["Failed its test", proposal.testFailure, "bad"] as const,
    ["Not proven", saving?.whyUnproven, "warn"] as const,
    ...(saving?.whyUnsafe ?? []).map((sentence) => ["Unsafe fallback", sentence, "warn"] as const),
    ...proposal.repairs.filter(({ guessed }) => guessed).map(({ message }) => ["Guessed", message, "warn"] as const),
    ["Scripts", proposal.droppedScripts?.message, "warn"] as const,
    ["Shortened", proposal.truncated && "This proposal is too large to show whole.", "warn"] as const,
  ];
  return (
    <div class="stack">
      <Diff name="Workflow" text={proposal.unifiedDiff} />
      <Diff name="Cases" text={proposal.casesChange?.unifiedDiff ?? ""} />
      <List items={warnings.filter(([, text]) => text)}>
        {([kind, text, tone]) => (
          <li>
            <Note kind={kind} tone={tone}>
              {text}
            </Note>
          </li>
        )}
      </List>
      <Diagnostics diagnostics={proposal.diagnostics} />
      {proposal.verification === Verification.TEST_PASSED && (
        <Note kind="Passed a full test" tone="good">
          This text ran to completion on Skyvern.
        </Note>
      )}
      {partialTest && (
        <details class="note plain">
          <summary>
            <strong>Passed a partial test:</strong> {partialTest.message}
          </summary>
          <p>It ran {partialTest.ranBlockLabels.join(", ") || "no block"}.</p>
          <List items={partialTest.heldWrites}>
            {({ blockLabel, samples }) => (
              <li>
                <Tag label={["held back", "warn"]} /> {blockLabel}
                {samples.map((sample) => (
                  <small>{sample}</small>
                ))}
              </li>
            )}
          </List>
        </details>
      )}
      {proposal.replay ? (
        <Replay report={proposal.replay} />
      ) : (
        <small>It was checked, but not replayed: the workflow has no stored runs or cases.</small>
      )}
      {saving?.message && (
        <Note kind="Saving" tone="plain">
          {saving.message}
        </Note>
      )}
      <details>
        <summary class="quiet">The whole workflow</summary>
        <Yaml name="Proposed workflow" text={proposal.workflowYaml} />
        <div class="row">
          <CopyButton text={proposal.workflowYaml} />
        </div>
      </details>
    </div>
  );
}
