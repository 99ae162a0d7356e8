// A pending proposal on the workflow, the runs and the cases as they are now, which may not be those that it was made on.

import type { Proposal } from "../../gen/workflow_copilot/v1/proposal_pb";
import { type Call, copilot, infoOf, reasonOf, SLOW_TIMEOUT_MS } from "./api";
import { events, Live } from "./live";

/** What Accept would store, merged and replayed again. Its error is MERGE_CONFLICT if the changes clash. */
export function previewOf({ proposalId, workflowId }: Proposal): Live<Proposal> {
  const request = { proposalId, merge: true, validateOnly: true };
  return new Live(
    async (call) => (await copilot.acceptProposal(request, { ...call, timeoutMs: SLOW_TIMEOUT_MS })).proposal!,
    events(["workflowChanged"], workflowId),
  );
}

const isWorseAfterMerge = (error: unknown) =>
  reasonOf(error) === "MERGE_CONFLICT" && Boolean(infoOf(error)?.metadata.proposal_id);

/** The service does not accept a merge that does new harm until the user has seen it. A preview counts as that. */
export async function acceptMerged(preview: Proposal, call: Call) {
  const { proposalId } = preview;
  try {
    await copilot.acceptProposal({ proposalId, merge: true }, { ...call, timeoutMs: SLOW_TIMEOUT_MS });
  } catch (error) {
    if (!isWorseAfterMerge(error)) throw error;
    const merged = (await copilot.getProposal({ proposalId }, call)).proposal!;
    if (merged.workflowYaml !== preview.workflowYaml || merged.replay?.summary !== preview.replay?.summary) throw error;
    await copilot.acceptProposal({ proposalId }, call);
  }
}
