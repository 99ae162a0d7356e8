import { signal, useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import type { Workflow } from "../gen/workflow_copilot/v1/workflow_pb";
import { allPages, describe, persist, workflows } from "./api";
import type { Place } from "./conversation";

const known = signal<Workflow[]>([]);

export function titleOf(workflowId: string): string {
  return known.value.find((workflow) => workflow.workflowId === workflowId)?.title || workflowId;
}

async function refresh() {
  const pages = await persist(() => allPages((paging) => workflows.listWorkflows(paging)));
  known.value = pages.flatMap((page) => page.workflows).sort((a, b) => a.title.localeCompare(b.title));
}

export function Workflows({ current, onOpen }: { current?: string; onOpen: (place: Place) => void }) {
  const pasting = useSignal(false);
  const pasted = useSignal("");
  const problem = useSignal("");
  const report = (error: unknown) => {
    problem.value = describe(error);
  };
  useEffect(() => void refresh().catch(report), [current]);

  async function add() {
    const { workflow } = await workflows.createWorkflow({ yaml: pasted.value });
    [pasting.value, pasted.value, problem.value] = [false, "", ""];
    onOpen({ workflow: workflow!.workflowId });
  }

  return (
    <nav aria-label="Workflows">
      <h2>Workflows</h2>
      <ul class="choices">
        {known.value.map(({ workflowId }) => (
          <li key={workflowId}>
            <button
              type="button"
              aria-current={workflowId === current}
              onClick={() => onOpen({ workflow: workflowId })}
            >
              {titleOf(workflowId)}
            </button>
          </li>
        ))}
      </ul>
      <details open={pasting.value} onToggle={(event) => (pasting.value = event.currentTarget.open)}>
        <summary>Paste a workflow</summary>
        <textarea
          class="code"
          aria-label="Workflow YAML"
          rows={8}
          value={pasted.value}
          onInput={(event) => (pasted.value = event.currentTarget.value)}
        />
        <button type="button" disabled={!pasted.value.trim()} onClick={() => add().catch(report)}>
          Add workflow
        </button>
      </details>
      {problem.value && (
        <p class="note bad" role="alert">
          {problem.value}
        </p>
      )}
    </nav>
  );
}
