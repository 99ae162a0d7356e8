// Reading, correcting and adding a workflow's text.

import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { RepairMode } from "../../gen/workflow_copilot/v1/conversion_pb";
import type { Diagnostic } from "../../gen/workflow_copilot/v1/diagnostic_pb";
import type { Workflow } from "../../gen/workflow_copilot/v1/workflow_pb";
import { CopyButton, Diagnostics, Diff, isError, Missing, Note, ProblemOf, plural, Time, Yaml } from "../parts";
import { Action } from "../state/action";
import { type Call, conversion, infoOf, reasonOf, workflows } from "../state/api";
import { kept } from "../state/kept";
import { allWorkflows } from "../state/lists";
import { events, Live, OF_WORKFLOWS } from "../state/live";
import { address, href } from "./address";
import { Body, Head } from "./Frame";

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

/** The user's changes to a workflow's text, until they are saved. */
export const editOf = (workflowId: string) => kept<{ yaml: string; baseVersion: number }>(`edit/${workflowId}`);

/** Stores a text, and returns its version. It is safe to repeat. */
async function store(request: { workflowId: string; yaml: string; baseVersion: number }, call: Call): Promise<number> {
  try {
    return (await workflows.updateWorkflow(request, call)).workflow!.version;
  } catch (error) {
    if (reasonOf(error) !== "STALE_VERSION") throw error;
    // The newer version may be this very text, from a try whose answer was lost.
    const next = { workflowId: request.workflowId, version: request.baseVersion + 1 };
    if ((await workflows.getWorkflow(next, call)).workflow!.yaml !== request.yaml) throw error;
    return next.version;
  }
}

export function WorkflowText({ workflowId }: { workflowId: string }) {
  const live = useMemo(() => textOf(workflowId), [workflowId]);
  const action = useMemo(() => new Action(live), [live]);
  const edit = editOf(workflowId);
  const workflow = live.value?.workflow;
  // An edit is over once the service has it, even if the answer that said so was lost.
  const isStored = Boolean(workflow && edit.value?.yaml === workflow.yaml) && !action.busy.value;
  useEffect(() => {
    if (isStored) edit.value = undefined;
  }, [isStored]);

  const yaml = edit.value?.yaml ?? workflow?.yaml;
  const baseVersion = edit.value?.baseVersion ?? workflow?.version ?? 0;
  const isBehind = workflow && edit.value && !isStored && !action.busy.value && baseVersion !== workflow.version;
  async function save(yaml: string, call: Call) {
    const version = await store({ workflowId, yaml, baseVersion }, call);
    await live.refresh();
    // What was typed meanwhile is an edit of the new version.
    edit.value = edit.value && edit.value.yaml !== yaml ? { ...edit.value, baseVersion: version } : undefined;
  }
  return (
    <Body name="Text">
      <Missing live={live} />
      {workflow && <About workflow={workflow} />}
      {yaml !== undefined && (
        <Yaml name="Workflow text" text={yaml} onInput={(yaml) => (edit.value = { yaml, baseVersion })} />
      )}
      {isBehind && (
        <NewerWork
          workflow={workflow}
          baseVersion={baseVersion}
          onSeen={() => (edit.value = { yaml: yaml!, baseVersion: workflow.version })}
        />
      )}
      {edit.value ? (
        <Save text={edit.value.yaml} action={action} words="Save" isBlocked={isBehind} save={save}>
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

/** The changes to a workflow that is gone. */
export function StrandedEdit({ workflowId }: { workflowId: string }) {
  const edit = editOf(workflowId);
  if (!edit.value) return null;
  return (
    <>
      <Yaml name="Your unsaved text" text={edit.value.yaml} />
      <div class="row">
        <CopyButton text={edit.value.yaml} />
        <button type="button" onClick={() => (edit.value = undefined)}>
          Discard my changes
        </button>
      </div>
    </>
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
  onSeen,
}: {
  workflow: Workflow;
  onSeen: () => void;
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
        You are editing version {baseVersion}, and version {version} has been stored since. Copy the changes that you
        want to keep into your text, since saving replaces them.
      </Note>
      <Missing live={diff} />
      <Diff name={`Version ${version}`} text={diff.value ?? ""} />
      {(diff.value !== undefined || Boolean(diff.error)) && (
        <div class="row">
          <button type="button" onClick={onSeen}>
            Let my text replace version {version}
          </button>
        </div>
      )}
    </>
  );
}

export function AddWorkflow() {
  const action = useMemo(() => new Action(allWorkflows), []);
  // Each text has an id of its own, so that a second try cannot store it twice.
  const pasted = kept<{ yaml: string; externalId: string }>("add");
  const paste = (yaml: string) =>
    (pasted.value = yaml ? { yaml, externalId: `panel-${crypto.randomUUID()}` } : undefined);
  const externalId = pasted.value?.externalId;
  async function save(yaml: string, call: Call) {
    const workflow = await workflows.createWorkflow({ yaml, externalId }, call).then(
      (answer) => answer.workflow!.workflowId,
      (error) =>
        reasonOf(error) === "EXTERNAL_ID_TAKEN" ? infoOf(error)!.metadata.workflow_id! : Promise.reject(error),
    );
    // What was typed meanwhile is an edit of the new workflow.
    const edit = pasted.value && pasted.value.yaml !== yaml ? { yaml: pasted.value.yaml, baseVersion: 1 } : undefined;
    [editOf(workflow).value, pasted.value] = [edit, undefined];
    if (address.value.view === "add") location.hash = href({ workflow, view: edit && "text" });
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

const reveal = (element: Element | null) => element?.scrollIntoView({ block: "center" });

interface SaveProps {
  text: string;
  action: Action;
  words: string;
  save: (text: string, call: Call) => Promise<void>;
  isBlocked?: boolean;
  children?: ComponentChildren;
}

/** Checks a text first. One with errors is stored only by a second button, which comes after them. */
function Save({ text, action, words, save, isBlocked, children }: SaveProps) {
  const checked = useSignal({ text: "", errors: [] as Diagnostic[] });
  const { errors } = checked.value;
  const isOff = action.busy.value || isBlocked || !text.trim();
  async function checkAndSave(call: Call) {
    checked.value = { text, errors: (await check(text, call)).filter(isError) };
    if (!checked.value.errors.length) await save(text, call);
  }
  return (
    <>
      <ProblemOf action={action} />
      <div class="row">
        <button type="button" class="primary" disabled={isOff} onClick={() => action.run(checkAndSave)}>
          {words}
        </button>
        {children}
      </div>
      {errors.length > 0 && (
        <>
          <p role="alert" ref={reveal}>
            It was not stored, since it had {plural(errors.length, "error")}.
          </p>
          <Diagnostics diagnostics={errors} />
          {checked.value.text === text && (
            <div class="row">
              <button type="button" disabled={isOff} onClick={() => action.run((call) => save(text, call))}>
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
