import { useMemo } from "preact/hooks";
import { type Cost, Sameness } from "../../gen/workflow_copilot/v1/costs_pb";
import { type Label, Missing, Note, plural, Tag } from "../parts";
import { activity, type Call, SLOW_TIMEOUT_MS } from "../state/api";
import { events, Live, OF_WORKFLOWS } from "../state/live";
import { Body } from "./Frame";

const SAMENESS: Partial<Record<Sameness, Label>> = {
  [Sameness.SAME]: ["always the same", "accent"],
  [Sameness.VARIES]: ["varies", "plain"],
};

export function Costs({ workflowId }: { workflowId: string }) {
  const live = useMemo(() => {
    const read = async (call: Call) =>
      (await activity.getCosts({ workflowId }, { ...call, timeoutMs: SLOW_TIMEOUT_MS })).report!;
    return new Live(read, events(OF_WORKFLOWS, workflowId));
  }, [workflowId]);
  const report = live.value;
  return (
    <Body name="Costs">
      <Missing live={live} />
      {report?.runCount === 0 && (
        <p class="quiet">No run of this workflow is stored, so there is nothing to measure.</p>
      )}
      {report && report.runCount > 0 && (
        <table>
          <caption>
            What a block costs in a run that comes to it, on average over the latest {plural(report.runCount, "run")}. A
            dash is a figure that is not known.
          </caption>
          <thead>
            <tr>
              <th scope="col">Block</th>
              {["Seconds", "Model steps", "Tokens"].map((name) => (
                <th scope="col" class="number" key={name}>
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          {report.blocks.map(({ label, blockType, loopLabel, cost, sameness, note, editedSince }) => (
            <tbody key={label}>
              <tr>
                <th scope="row">{label}</th>
                <Figures cost={cost} />
              </tr>
              <tr>
                <td colSpan={4}>
                  <small>
                    <Tag label={SAMENESS[sameness]} /> <Tag label={editedSince && ["edited since", "warn"]} />{" "}
                    {[blockType, loopLabel && `in ${loopLabel}`, note].filter(Boolean).join(" · ")}
                  </small>
                </td>
              </tr>
            </tbody>
          ))}
          <tfoot>
            <tr>
              <th scope="row">A whole run</th>
              <Figures cost={report.total} />
            </tr>
          </tfoot>
        </table>
      )}
      {report?.notes.map((note) => (
        <Note key={note} tone="plain">
          {note}
        </Note>
      ))}
    </Body>
  );
}

function Figures({ cost }: { cost?: Cost }) {
  return [cost?.seconds, cost?.modelSteps, cost?.tokens].map((figure) => (
    <td class="number">{figure?.toLocaleString("en", { maximumFractionDigits: figure < 100 ? 1 : 0 }) ?? "–"}</td>
  ));
}
