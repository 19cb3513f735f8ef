/** The Compare tab: two runs from the history, what changed between them, and what that cost. */
import { useContext, useEffect } from "react";

import { classes, Empty } from "../controls";
import type { Compared, CompareDocument, ComparedRow, Side } from "../documents";
import { count, formatTime } from "../format";
import { HostContext } from "../host";
import { useUntilChanged } from "../linked";
import { afterClick, type Selecting } from "../selection";
import type { Send } from "../workbench/commands";

interface CompareProps extends Selecting {
  compare: CompareDocument;
  send: Send;
}

type Pair = Pick<Compared, "before" | "after">;

export function Compare({ compare: { runs = [], shown }, send, ...selecting }: CompareProps) {
  const { live } = useContext(HostContext);
  const latest = runs.at(-1)?.number;
  const [chosen, choose] = useUntilChanged<Pair>(latest);
  const { before = null, after = null } = chosen ?? {};
  useEffect(() => send({ type: "compare", before, after }), [send, before, after, latest]);
  if (runs.length < 2) {
    if (!live) return <Empty>There were not two runs to compare.</Empty>;
    return (
      <Empty>
        {runs.length === 0 ? "Press Run. Then move" : "Move"} a node or switch the JIT, and press
        Run again to see what the change cost.
      </Empty>
    );
  }
  if (!shown) return <Empty>Waiting for the kernel…</Empty>;
  const pair = chosen ?? { before: shown.before, after: shown.after };
  const longest = Math.max(...shown.sides.map(({ band }) => band[2]), 1);
  return (
    <div className="wb-panel wb-compare" data-verdict={shown.verdict}>
      <p className="wb-headline" role="status">
        <Headline {...shown} />
      </p>
      {shown.values && (
        <p className="wb-agreement" data-agreement={shown.agreement} aria-label="Fetched values">
          {shown.agreement === "different" && <b>The results differ. </b>}
          {shown.values}
        </p>
      )}
      <div className="wb-sides">
        {(["before", "after"] as const).map((which, index) => (
          <div key={which} className="wb-side" data-side={which}>
            <select
              aria-label={`Run ${which} the change`}
              value={pair[which]}
              disabled={!live && which === "after"}
              onChange={({ target }) => choose({ ...pair, [which]: Number(target.value) })}
            >
              {(live || which === "after" ? runs : runs.slice(0, -1)).map(({ number, label }) => (
                <option key={number} value={number}>
                  {label}
                </option>
              ))}
            </select>
            <StepBar side={shown.sides[index]!} longest={longest} />
          </div>
        ))}
      </div>
      <Changes {...shown} {...selecting} />
      <Rows {...shown} {...selecting} />
      {shown.peaks && <p>{shown.peaks}</p>}
      {shown.notes.length > 0 && <p className="wb-note">{shown.notes.join(" ")}</p>}
    </div>
  );
}

function Headline({ headline }: Compared) {
  const [start, verdict, end] = headline.split(
    /([\d.,]+× (?:faster|slower)|within noise|too few steps)/,
  );
  return (
    <>
      {start}
      <b>{verdict}</b>
      {end}
    </>
  );
}

function StepBar({ side: { band, steps, cold }, longest }: { side: Side; longest: number }) {
  const [low, median, high] = band;
  const share = (time: number) => `${(100 * time) / longest}%`;
  return (
    <>
      <span
        className="wb-step-bar"
        title={`The median of ${count(steps, cold ? "cold step" : "warm step")}, and its noise`}
      >
        <i style={{ width: share(median) }} />
        {high > low && <u style={{ left: share(low), width: share(high - low) }} />}
      </span>
      <b>{formatTime(median)}</b>
      <span className="wb-muted">{high > low && `${formatTime(low)} to ${formatTime(high)}`}</span>
    </>
  );
}

function Changes({ changes, moreChanges, selection, onSelect }: Compared & Selecting) {
  return (
    <ul className="wb-changes" aria-label="What changed">
      {changes.length === 0 && <li className="wb-muted">No node, device or option changed.</li>}
      {changes.map(({ text, nodes, cost }, index) => (
        <li key={index}>
          {nodes.length === 0 ? (
            text
          ) : (
            <button
              type="button"
              className="wb-link"
              onClick={(event) => onSelect(afterClick(selection, nodes, event))}
            >
              {text}
            </button>
          )}
          {cost !== null && <span className="wb-muted"> {signed(cost)} of work a step</span>}
        </li>
      ))}
      {moreChanges > 0 && <li className="wb-muted">and {count(moreChanges, "more change")}</li>}
    </ul>
  );
}

function Rows({ rows, moreRows, selection, onSelect }: Compared & Selecting) {
  const change = ({ before, after }: ComparedRow) => (after ?? 0) - (before ?? 0);
  const drawn = rows.filter(({ verdict }) => verdict !== "within noise");
  const largest = Math.max(...drawn.map((row) => Math.abs(change(row))), 1);
  const selected = new Set(selection);
  return (
    <div className="wb-table-frame">
      <table className="wb-table">
        <thead>
          <tr>
            <th>Work</th>
            <th>Where</th>
            <th className="wb-number">Before</th>
            <th className="wb-number">After</th>
            <th className="wb-number">Change</th>
            <th aria-label="Verdict" />
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr
              key={index}
              data-verdict={row.verdict}
              data-selected={row.nodes.some((node) => selected.has(node))}
            >
              <td>
                {row.kind !== "op" && <span className="wb-muted">{row.kind} </span>}
                <button
                  type="button"
                  className="wb-link"
                  onClick={(event) => onSelect(afterClick(selection, row.nodes, event))}
                >
                  {row.name}
                </button>
              </td>
              <td className="wb-muted">{row.where}</td>
              <td className="wb-number">{row.before === null ? "–" : formatTime(row.before)}</td>
              <td className="wb-number">{row.after === null ? "–" : formatTime(row.after)}</td>
              <td className="wb-number wb-change">{signed(change(row))}</td>
              <td className="wb-change-cell">
                {row.verdict === "within noise" ? (
                  <span className="wb-muted">within noise</span>
                ) : (
                  <i
                    className={classes("wb-change-bar", change(row) < 0 && "wb-saving")}
                    style={{ width: `${(50 * Math.abs(change(row))) / largest}%` }}
                  />
                )}
              </td>
            </tr>
          ))}
          {moreRows > 0 && (
            <tr>
              <td colSpan={6} className="wb-muted">
                and {count(moreRows, "more row")} with smaller changes
              </td>
            </tr>
          )}
        </tbody>
      </table>
    </div>
  );
}

function signed(time: number): string {
  return `${time < 0 ? "−" : "+"}${formatTime(Math.abs(time))}`;
}
