/** What a run says to change: each finding with its cost, its evidence and its fix. */
import { useContext, useEffect, useRef } from "react";

import { Button, Empty } from "../controls";
import type {
  FindingEntry,
  FindingsDocument,
  ProgressDocument,
  TimelineDocument,
} from "../documents";
import { formatShare, formatTime } from "../format";
import { HostContext } from "../host";
import { useLinks } from "../linked";
import type { Send } from "../workbench/commands";

const KINDS: Record<string, string> = {
  bounce: "Round trip",
  feed: "Repeated copy",
  idle: "Idle device",
  recompile: "Recompiling",
  fuse: "Unfused chain",
  float64: "Accidental float64",
};

/** Fewer leave the Compare tab too little to tell a change from noise. */
const LEAST_STEPS = 20;

interface FindingsProps {
  document: FindingsDocument;
  /** Only a Workbench has one, and only it can apply a fix. */
  progress?: ProgressDocument;
  send: Send;
}

export function Findings({ document, progress, send }: FindingsProps) {
  const { findings, note, outdated, applied } = document;
  const bench = useContext(HostContext).live ? progress : undefined;
  if (!findings && !applied) {
    if (!bench) return <Empty>No run had ended.</Empty>;
    return <Empty>{bench.running ? "Running…" : "Press Run to see what is worth changing."}</Empty>;
  }
  return (
    <div className="wb-panel wb-findings">
      {applied && <Applied {...applied} {...{ bench, send }} />}
      {outdated && !applied && (
        <p className="wb-note" role="status">
          The step has changed since this run.{bench && " Press Run to look again."}
        </p>
      )}
      {findings?.length === 0 && !note && (
        <p className="wb-headline">Nothing stands out in this run.</p>
      )}
      {!!findings?.length && (
        <ol aria-label="Findings, the costliest first" data-outdated={outdated || undefined}>
          {findings.map((finding, index) => (
            <Card
              key={index}
              finding={finding}
              disabled={outdated}
              onFix={bench && (() => send({ type: "fix", run: bench.run ?? 0, finding: index }))}
            />
          ))}
        </ol>
      )}
      {note && <p className="wb-note">{note}</p>}
    </div>
  );
}

interface AppliedProps {
  label: string;
  run: number;
  bench?: ProgressDocument;
  send: Send;
}

/** It leads from a fix to a second run, and from there to the comparison. */
function Applied({ label, run, bench, send }: AppliedProps) {
  const { openTab } = useLinks()!;
  const row = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // The fix's button has just been disabled, so the keyboard goes on from here.
    if (row.current?.parentElement?.contains(window.document.activeElement)) {
      row.current.querySelector("button")?.focus({ preventScroll: true });
    }
  }, [label, run]);
  const isMeasured = bench && bench.run !== run && !bench.running;
  const runAgain = () => send({ type: "run", steps: Math.max(bench!.total, LEAST_STEPS) });
  return (
    <div className="wb-panel-tools wb-applied" ref={row}>
      <span role="status">
        <b>Applied:</b> {label}.
      </span>
      <span className="wb-spacer" />
      {bench && (
        <>
          <Button
            primary
            label={isMeasured ? "Compare the runs" : "Run again"}
            disabled={bench.running}
            onClick={isMeasured ? () => openTab("Compare") : runAgain}
          />
          <Button
            icon="undo"
            label="Undo the fix"
            disabled={bench.running}
            onClick={() => send({ type: "undo_fix" })}
          />
        </>
      )}
    </div>
  );
}

interface CardProps {
  finding: FindingEntry;
  disabled?: boolean;
  onFix?: () => void;
}

function Card({ finding, disabled, onFix }: CardProps) {
  const { kind, title, advice, cost, share, timing, nodes, step, fix } = finding;
  const { timeline, setHighlight, pickStep, openTab } = useLinks()!;
  const label = KINDS[kind] ?? kind;
  const percent = formatShare(share);

  function showEvidence() {
    const spans = indicesOf(finding.spans, timeline);
    setHighlight({ label, nodes, spans: spans.length > 0 ? spans : undefined });
    pickStep(step);
    openTab("Timeline");
  }

  function applyFix() {
    setHighlight(null); // the evidence is of a graph that is about to change
    onFix?.();
  }

  return (
    <li data-kind={kind}>
      <div className="wb-finding-cost">
        <b>{formatTime(cost)}</b> a step
        <span className="wb-finding-share" aria-hidden>
          <span style={{ width: `${Math.min(100 * share, 100)}%` }} />
        </span>
        {percent} of the work
        <br />
        {timing}
      </div>
      <div className="wb-finding-text">
        <p className="wb-headline">
          <b>{label}.</b> {title}
        </p>
        <p>{advice}</p>
        <div className="wb-panel-tools">
          {fix && onFix && <Button primary label={fix} disabled={disabled} onClick={applyFix} />}
          <Button label="Show the evidence" onClick={showEvidence} />
          {fix && !onFix && <span>Fix: {fix}.</span>}
        </div>
      </div>
    </li>
  );
}

function indicesOf(wanted: FindingEntry["spans"], { spans }: TimelineDocument): number[] {
  const times = new Set(wanted.map(String));
  return spans.start.flatMap((start, index) =>
    times.has(`${start},${spans.duration[index]}`) ? [index] : [],
  );
}
