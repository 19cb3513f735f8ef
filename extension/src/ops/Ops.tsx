/** Where the time went: a table that can be grouped and sorted, and the critical path. */
import { type MouseEvent, useContext, useEffect, useMemo, useState } from "react";

import { Button, Empty } from "../controls";
import type {
  Grouping,
  OpsDocument,
  OpsRow,
  ProgressDocument,
  TimelineDocument,
} from "../documents";
import { download } from "../export/files";
import { count } from "../format";
import { HostContext } from "../host";
import { useLinks } from "../linked";
import { afterClick, type Selecting } from "../selection";
import type { Send } from "../workbench/commands";
import { OpsTable } from "./OpsTable";
import { csvOf, type Order, sorted, spansOfPath, spansOfRow } from "./rows";

const GROUPINGS: Record<Grouping, string> = {
  node: "Node",
  op: "Op type",
  scope: "Scope",
  device: "Device",
  line: "Source line",
};

interface OpsProps extends Selecting {
  ops: OpsDocument;
  timeline: TimelineDocument;
  progress?: ProgressDocument;
  send: Send;
}

export function Ops({ ops, timeline, progress, send, selection, onSelect }: OpsProps) {
  const { live } = useContext(HostContext);
  const { highlight, setHighlight, openTab, pickStep } = useLinks()!;
  const [by, setBy] = useState<Grouping>("node");
  const [wantsCold, setCold] = useState(false);
  const [order, setOrder] = useState<Order>({ field: "self", descending: true });
  const { run, running } = progress ?? {};
  useEffect(() => {
    if (run && !running && run !== ops.run) send({ type: "ops" });
  }, [run, running, ops.run, send]);
  const { tables, path, names = [] } = ops;
  const table = tables?.[by];
  const has = (cold: boolean) => timeline.steps.some((step) => step.cold === cold);
  const cold = has(wantsCold) ? wantsCold : !wantsCold;
  const part = table && "warm" in table ? table[cold ? "cold" : "warm"] : undefined;
  const rows = useMemo(() => sorted(part?.rows ?? [], order), [part, order]);

  if (running) return <Empty>The table is made when the run ends.</Empty>;
  if (!table || !path || run !== ops.run) {
    const advice = live ? "Press Step or Run to see where the time goes." : "No step was run.";
    return <Empty>{live && run && run !== ops.run ? "Adding up…" : advice}</Empty>;
  }

  /** Spans that belong to no node, as in another program's trace, are shown in the timeline. */
  function pick(row: OpsRow, event: MouseEvent) {
    const { spans, nodes } = spansOfRow(timeline, names, row, cold);
    if (nodes.length > 0) onSelect(afterClick(selection, nodes, event));
    else if (spans.length > 0) show(row);
  }

  function show(row: OpsRow) {
    const found = spansOfRow(timeline, names, row, cold);
    if (cold && found.spans.length > 0) pickStep(timeline.spans.step[found.spans[0]!]!);
    setHighlight({ label: row.name, ...found });
    openTab("Timeline");
  }

  const showsPath = "verdict" in path && highlight?.label === path.verdict;
  function showPath() {
    if (!path || "refusal" in path) return;
    if (showsPath) return setHighlight(null);
    onSelect([]);
    setHighlight({ label: path.verdict, ...spansOfPath(timeline, names, path) });
    pickStep(path.step);
    openTab("Timeline");
  }

  const steps = (cold: boolean) =>
    count(
      timeline.steps.filter((step) => step.cold === cold).length,
      cold ? "cold step" : "warm step",
    );
  return (
    <div className="wb-panel wb-ops">
      <div className="wb-panel-tools">
        <label>
          Group by
          <select value={by} onChange={(event) => setBy(event.target.value as Grouping)}>
            {Object.entries(GROUPINGS).map(([value, title]) => (
              <option key={value} value={value}>
                {title}
              </option>
            ))}
          </select>
        </label>
        {has(true) && (
          <select
            aria-label="Steps to add up"
            title="A cold step is its plan's first, or one that compiled something"
            value={String(cold)}
            onChange={(event) => setCold(event.target.value === "true")}
          >
            {[false, true].filter(has).map((cold) => (
              <option key={String(cold)} value={String(cold)}>
                {steps(cold)}
              </option>
            ))}
          </select>
        )}
        <span className="wb-spacer" />
        <Button
          label="Critical path"
          hint={"refusal" in path ? path.refusal : "Highlight it in the timeline and the graph"}
          disabled={"refusal" in path}
          pressed={showsPath}
          onClick={showPath}
        />
        <Button
          label="Save CSV"
          disabled={!part}
          onClick={() =>
            download(new Blob([csvOf(rows)], { type: "text/csv" }), `ops-by-${by}.csv`)
          }
        />
      </div>
      {progress?.outdated && (
        <p className="wb-note">This run is from before {progress.outdated}.</p>
      )}
      {"verdict" in path && <p className="wb-headline">{path.verdict}</p>}
      {"refusal" in table ? (
        <Empty>{table.refusal}</Empty>
      ) : (
        <OpsTable
          heading={GROUPINGS[by]}
          {...{ rows, names, timeline, selection, order }}
          onOrder={setOrder}
          onPick={pick}
          onShow={show}
        />
      )}
      {"byStep" in table && table.byStep && (
        <p className="wb-muted">
          A call is all that a {GROUPINGS[by].toLowerCase()} does in one step.
        </p>
      )}
      {!!part?.more && (
        <p className="wb-note">
          {count(part.more, "shorter row")} left out, of the CSV too. In Python, trace.summary() has
          them all.
        </p>
      )}
      {"refusal" in path && (
        <p className="wb-note">
          This trace has no graph. GFLOP/s, source lines and the critical path need one.
        </p>
      )}
    </div>
  );
}
