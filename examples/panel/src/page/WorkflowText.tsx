// Reading, correcting and adding a workflow's text.

import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { RepairMode } from "../../gen/workflow_copilot/v1/conversion_pb";
import type { Diagnostic } from "../../gen/workflow_copilot/v1/diagnostic_pb";
import type { Workflow } from "../../gen/workflow_copilot/v1/workflow_pb";
import { CopyButton, Diagnostics, Diff, isError, Missing, Note, ProblemOf, plural, Time, Yaml } from "../parts";
import { Action } from "../state/action";
import { conversion, infoOf, reasonOf, workflows } from "../state/api";
import { kept } from "../state/kept";
import { allWorkflows } from "../state/lists";
import { events, Live, OF_WORKFLOWS } from "../state/live";
import { address, href } from "./address";
import { Body, Head } from "./Frame";

type Call = { signal: AbortSignal };

async function check(yaml: string, call: Call): Promise<Diagnostic[]> {
  const request = { yaml, repairMode: RepairMode.NONE, omit: ["repairs", "yaml", "definition_json", "blocks"] };
  return (await conversion.convertYaml(request, call)).diagnostics;
}

function textOf(workflowId: string) {
  return new Live(
    async (call) => {
      const workflow = (await workflows.getWorkflow({ workflowId }, call)).workflow!;
      return { workflow, diagnostics: await check(workflow.yaml, call) };
    },
    events(OF_WORKFLOWS, workflowId),
  );
}

export function WorkflowText({ workflowId }: { workflowId: string }) {
  const live = useMemo(() => textOf(workflowId), [workflowId]);
  const action = useMemo(() => new Action(live), [live]);
  const edit = kept<{ yaml: string; baseVersion: number }>(`edit/${workflowId}`);
  const workflow = live.value?.workflow;
  // An edit is over once the service has it, even if the answer that said so was lost.
  const isStored = Boolean(workflow && edit.value?.yaml === workflow.yaml);
  useEffect(() => {
    if (isStored) edit.value = undefined;
  }, [isStored]);

  const yaml = edit.value?.yaml ?? workflow?.yaml;
  const baseVersion = edit.value?.baseVersion ?? workflow?.version ?? 0;
  const isBehind = workflow && edit.value && !isStored && baseVersion !== workflow.version;
  const save = async (call: Call) => {
    await workflows.updateWorkflow({ workflowId, yaml, baseVersion: workflow?.version }, call);
  };
  return (
    <Body name="Text">
      <Missing live={live} />
      {workflow && <About workflow={workflow} />}
      {yaml !== undefined && (
        <Yaml name="Workflow text" text={yaml} onInput={(yaml) => (edit.value = { yaml, baseVersion })} />
      )}
      {isBehind && <NewerWork workflow={workflow} baseVersion={baseVersion} />}
      {edit.value ? (
        <Save
          text={edit.value.yaml}
          action={action}
          words={isBehind ? `Save over version ${workflow.version}` : "Save"}
          save={save}
        >
          <button type="button" onClick={() => (edit.value = undefined)}>
            Discard my changes
          </button>
          <CopyButton text={edit.value.yaml} />
        </Save>
      ) : (
        live.value && (
          <>
            <div class="row">
              <CopyButton text={live.value.workflow.yaml} />
            </div>
            {!live.value.diagnostics.length && <p class="quiet">It has no errors or warnings.</p>}
            <Diagnostics diagnostics={live.value.diagnostics} />
          </>
        )
      )}
    </Body>
  );
}

function About({ workflow: { version, updateTime, actor, skyvernLink } }: { workflow: Workflow }) {
  const synced = skyvernLink?.syncedVersion;
  return (
    <p aria-live="polite">
      Version {version}, stored <Time of={updateTime} />
      {actor && ` by ${actor}`}.{" "}
      {synced ? (synced === version ? "It matched Skyvern's copy" : `Version ${synced} matched Skyvern's copy`) : ""}
      {synced ? " at the last import or publish." : ""}
    </p>
  );
}

/** What saving would undo. */
function NewerWork({
  workflow: { workflowId, version, yaml },
  baseVersion,
}: {
  workflow: Workflow;
  baseVersion: number;
}) {
  const diff = useMemo(() => {
    async function read(call: Call) {
      const { workflow: base } = await workflows.getWorkflow({ workflowId, version: baseVersion }, call);
      const request = { beforeYaml: base!.yaml, afterYaml: yaml, omit: ["changes", "mermaid"] };
      return (await conversion.diffYaml(request, call)).unifiedDiff;
    }
    return new Live(read, () => false);
  }, [version, baseVersion]);
  return (
    <>
      <Note kind="Changed meanwhile">
        You are editing version {baseVersion}, and version {version} has been stored since. Saving undoes its changes,
        unless you copy them into your text.
      </Note>
      <Missing live={diff} />
      <Diff name={`Version ${version}`} text={diff.value ?? ""} />
    </>
  );
}

export function AddWorkflow() {
  const action = useMemo(() => new Action(allWorkflows), []);
  // Each text has an id of its own, so that a second try cannot store it twice.
  const pasted = kept<{ yaml: string; externalId: string }>("add");
  const paste = (yaml: string) =>
    (pasted.value = yaml ? { yaml, externalId: `panel-${crypto.randomUUID()}` } : undefined);
  async function save(call: Call) {
    const sent = pasted.value!;
    const workflow = await workflows.createWorkflow(sent, call).then(
      (answer) => answer.workflow!.workflowId,
      (error) =>
        reasonOf(error) === "EXTERNAL_ID_TAKEN" ? infoOf(error)!.metadata.workflow_id : Promise.reject(error),
    );
    if (pasted.value !== sent) return; // More was typed meanwhile.
    pasted.value = undefined;
    if (address.value.view === "add") location.hash = href({ workflow });
  }
  return (
    <>
      <Head title="Add a workflow" />
      <Body name="New workflow">
        <p>Paste a Skyvern workflow, as YAML or JSON.</p>
        <Yaml name="Workflow text" text={pasted.value?.yaml ?? ""} onInput={paste} />
        <Save text={pasted.value?.yaml ?? ""} action={action} words="Add workflow" save={save} />
      </Body>
    </>
  );
}

interface SaveProps {
  text: string;
  action: Action;
  words: string;
  save: (call: Call) => Promise<void>;
  children?: ComponentChildren;
}

/** Checks a text first. One with errors is stored only by a second button, which comes after them. */
function Save({ text, action, words, save, children }: SaveProps) {
  const checked = useSignal({ text: "", errors: [] as Diagnostic[] });
  const { errors } = checked.value;
  async function checkAndSave(call: Call) {
    checked.value = { text, errors: (await check(text, call)).filter(isError) };
    if (!checked.value.errors.length) await save(call);
  }
  return (
    <>
      <ProblemOf action={action} />
      <div class="row">
        <button
          type="button"
          class="primary"
          disabled={action.busy.value || !text.trim()}
          onClick={() => action.run(checkAndSave)}
        >
          {words}
        </button>
        {children}
      </div>
      {errors.length > 0 && (
        <>
          <p role="alert">It was not stored, since it had {plural(errors.length, "error")}.</p>
          <Diagnostics diagnostics={errors} />
          {checked.value.text === text && (
            <div class="row">
              <button type="button" disabled={action.busy.value} onClick={() => action.run(save)}>
                Store it with its errors
              </button>
              <small>The copilot can then help to fix them.</small>
            </div>
          )}
        </>
      )}
    </>
  );
}
