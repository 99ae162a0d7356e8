// The page around the chat. Your product has its own.

import { effect } from "@preact/signals";
import { render } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { address, href, moves } from "./page/address";
import { focusHeading } from "./page/Frame";
import { IncidentPage } from "./page/IncidentPage";
import { needingAttention, returnToLists, Sidebar } from "./page/Sidebar";
import { script } from "./page/script";
import { WorkflowPage } from "./page/WorkflowPage";
import { AddWorkflow } from "./page/WorkflowText";
import { Connection, ignoreSecondClick } from "./parts";

function Page() {
  const at = address.value;
  const isHome = !at.incident && !at.workflow && at.view !== "add";
  const waiting = needingAttention().length;
  // The focus follows the user to what they opened, so that the keyboard need not pass the lists.
  useLayoutEffect(() => {
    if (isHome) returnToLists();
    else if (!document.activeElement?.closest("main")) focusHeading();
  }, [moves.value]);
  return (
    <div class={isHome ? "page home" : "page"}>
      <header>
        <div class="row top">
          {!isHome && (
            <button type="button" class="skip" onClick={focusHeading}>
              Skip the lists
            </button>
          )}
          <h1>Workflow Copilot</h1>
          {!isHome && (
            <a class="back" href={href({})}>
              ← Lists{waiting > 0 && ` (${waiting} for you)`}
            </a>
          )}
          <span class="gap" />
          {script && (
            <small>
              <strong>Scripted demo.</strong>{" "}
              <span class="wide">Claude and Skyvern are stand-ins. Set ANTHROPIC_API_KEY to use Claude.</span>
            </small>
          )}
        </div>
        <Connection />
      </header>
      <Sidebar />
      <main onClickCapture={ignoreSecondClick}>
        {at.incident ? (
          <IncidentPage key={at.incident} at={at} incidentId={at.incident} />
        ) : at.workflow ? (
          <WorkflowPage key={at.workflow} at={at} workflowId={at.workflow} />
        ) : isHome ? (
          <p class="empty">Choose a workflow or an incident, or add a workflow.</p>
        ) : (
          <AddWorkflow />
        )}
      </main>
    </div>
  );
}

effect(() => {
  const waiting = needingAttention().length;
  document.title = `${waiting ? `(${waiting}) ` : ""}Workflow Copilot`;
});
const root = document.getElementById("panel")!;
root.replaceChildren();
render(<Page />, root);
