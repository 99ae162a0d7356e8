import { useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { HoldReason, type Proposal, ProposalState, Verification } from "../../gen/workflow_copilot/v1/proposal_pb";
import { CopyButton, Diagnostics, Diff, Fold, type Label, List, Note, Tag, Time, visible, Yaml } from "../parts";
import { reasonOf } from "../state/api";
import type { Conversation } from "../state/conversation";
import { previewOf } from "../state/merge";
import { describe } from "../state/problems";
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
  [HoldReason.RISK]: "It would send a secret somewhere new, or unencrypted.",
  [HoldReason.STALE_BASE]: "The workflow or its cases changed while it was made.",
  [HoldReason.TEST_FAILED]: "A test run failed.",
  [HoldReason.BREAKS_PAST_RUNS]: "It would break a past run, or a case would not pass.",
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
  const replays = useSignal(0);
  const preview = useMemo(
    () => (needsMerge || (isPending && replays.value) ? previewOf(stored) : undefined),
    [needsMerge, isPending, version, replays.value],
  );
  const clashes = needsMerge && Boolean(preview?.error) && reasonOf(preview?.error) === "MERGE_CONFLICT";
  const proposal = preview?.value ?? stored;
  const harms = harmsOf(proposal);
  // A preview always has hold reasons, even where nothing would have been accepted without a person.
  const holds = isPending && stored.holdReasons.length ? proposal.holdReasons : [];
  const isUnderWay = chat.target.value.as !== "message";

  // The card changes its height once it is decided, so the answer to a click is kept in sight.
  const end = useRef<HTMLDivElement>(null);
  const wasClicked = useRef(false);
  useLayoutEffect(() => {
    if (wasClicked.current && stored.state !== ProposalState.SUPERSEDED)
      end.current!.scrollIntoView({ block: "nearest" });
    wasClicked.current = false;
  }, [isPending]);

  const changed =
    stored.baseVersion === version ? "The saved cases have changed" : `The workflow is now at version ${version}`;
  return (
    <div class={`card proposal stack ${harms.length && isPending ? "harmful" : ""}`}>
      <h3 class="row">
        Proposal <Tag label={clashes ? ["Out of date", "warn"] : STATES[stored.state]} />
        {harms.map((harm) => (
          <Tag label={[harm, "bad"]} />
        ))}
      </h3>
      {isPending || stored.turnId === chat.latest.value?.turnId ? (
        <Content proposal={proposal} />
      ) : (
        <Fold summary="The change, and its proof">
          <Content proposal={proposal} />
        </Fold>
      )}
      {isPending && !preview?.error && (
        <small role="status">
          {preview && !preview.value ? "Replaying it…" : "Any newer runs or cases have not been replayed."}{" "}
          <button type="button" class="link" onClick={() => replays.value++}>
            Check it again
          </button>
        </small>
      )}
      {holds.length > 0 && (
        <Note kind="Held for a person" tone="plain">
          {holds.map((reason) => HOLDS[reason as keyof typeof HOLDS]).join(" ")}
        </Note>
      )}
      {needsMerge && (
        <Note kind="Out of date">
          {changed}
          {preview?.value
            ? ". This shows the proposal merged with that, as it would be stored."
            : clashes
              ? ", and those changes clash with these. So this cannot be accepted."
              : ". This still shows the proposal as it was made, before any merge."}
        </Note>
      )}
      {Boolean(preview?.error) && !clashes && (
        <div class="note bad row">
          <p>It could not be checked again. {describe(preview?.error)}</p>
          <button type="button" onClick={() => replays.value++}>
            Look again
          </button>
        </div>
      )}
      <div id={stored.proposalId} tabIndex={-1} ref={end}>
        {isPending ? (
          <fieldset
            class="row"
            disabled={chat.action.busy.value || Boolean(chat.outbox.sending.value) || isUnderWay}
            onClickCapture={() => (wasClicked.current = true)}
          >
            {needsMerge && preview?.error ? (
              <button type="button" class="primary" onClick={() => chat.send(DO_IT_AGAIN)}>
                Make it again on version {version}
              </button>
            ) : (
              <button
                type="button"
                class={harms.length ? "danger" : "primary"}
                disabled={preview && !preview.value && !preview.error}
                onClick={() => (needsMerge ? chat.mergeAndAccept(proposal) : chat.accept(stored))}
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
function Decision({ proposal }: { proposal: Proposal }) {
  const { state, acceptedVersion, autoAccepted, decideActor, decideTime } = proposal;
  if (state === ProposalState.SUPERSEDED) return <small>A later turn replaced or withdrew it.</small>;
  const isAccepted = state === ProposalState.ACCEPTED;
  const who = autoAccepted ? "auto-accept" : decideActor;
  return (
    <Note tone={isAccepted ? "good" : "plain"}>
      {isAccepted ? `Accepted as version ${acceptedVersion}` : "Rejected"}
      {who && ` by ${who}`}, <Time of={decideTime} />.{isAccepted && " Accepting does not publish it to Skyvern."}
    </Note>
  );
}

function Content({ proposal }: { proposal: Proposal }) {
  const { saving, partialTest } = proposal;
  const tested =
    proposal.verification === Verification.TEST_FAILED ? "Failed its test" : "An earlier draft failed a test";
  const warnings = [
    ...proposal.risks.map(({ message }) => ["Risk", message, "bad"] as const),
    [tested, proposal.testFailure, "bad"] as const,
    ["Not proven", saving?.whyUnproven, "warn"] as const,
    ...(saving?.whyUnsafe ?? []).map((sentence) => ["Unsafe fallback", sentence, "warn"] as const),
    ...proposal.repairs.filter(({ guessed }) => guessed).map(({ message }) => ["Guessed", message, "warn"] as const),
    ["Scripts", proposal.droppedScripts?.message, "warn"] as const,
    [
      "Shortened",
      proposal.truncated &&
        "It is too large, so parts of its lists or its diff are left out. The whole workflow is below.",
      "warn",
    ] as const,
  ];
  return (
    <div class="stack">
      <Diff name="Workflow" text={proposal.unifiedDiff} />
      <Diff name="Cases" text={proposal.casesChange?.unifiedDiff ?? ""} />
      <List items={warnings.filter(([, text]) => text)}>
        {([kind, text, tone]) => (
          <li>
            <Note kind={kind} tone={tone}>
              {visible(text as string)}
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
                  <small>{visible(sample)}</small>
                ))}
              </li>
            )}
          </List>
        </details>
      )}
      {proposal.replay ? (
        <Replay report={proposal.replay} />
      ) : (
        <small>It was checked, but not replayed: the workflow had no stored runs or cases.</small>
      )}
      {saving?.message && (
        <Note kind="Saving" tone="plain">
          {saving.message}
        </Note>
      )}
      <Fold summary="The whole workflow">
        <Yaml name="Proposed workflow" text={proposal.workflowYaml} />
        <div class="row">
          <CopyButton text={proposal.workflowYaml} />
        </div>
      </Fold>
    </div>
  );
}
