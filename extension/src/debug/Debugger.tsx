/** The debugger: a strip of controls above the canvas, and a node's tensors below it. */
import { useContext, useEffect, useState } from "react";

import { Alert, Button, Empty } from "../controls";
import type { DebugDocument, DebugFrame } from "../documents";
import { count } from "../format";
import { HostContext } from "../host";
import { nodeOf, type Selecting } from "../selection";
import type { DebugCommand } from "../workbench/commands";
import { Tensor } from "./Tensor";

interface DebugProps extends Selecting {
  debug?: DebugDocument;
  send: (command: DebugCommand) => void;
}

export function DebugButton({ debug, send }: DebugProps) {
  const { live } = useContext(HostContext);
  if (!live || !debug) return null;
  return (
    <Button
      compact
      icon="bug"
      label="Debug"
      hint="Debug: go through a step node by node, or find a NaN"
      pressed={Boolean(debug.active)}
      onClick={() => send({ type: "debug", on: !debug.active })}
    />
  );
}

export function DebugStrip({ debug, send, selection, onSelect }: DebugProps) {
  const { live } = useContext(HostContext);
  const [steps, setSteps] = useState("100");
  const [inf, setInf] = useState(false);
  if (!debug?.active) return null;
  const { busy, order, ran = 0, step = 0 } = debug;
  const done = ran === order?.length;
  const find = (reset: boolean) =>
    send({ type: "debug_find_nan", steps: Number(steps), inf, reset });

  // Looking back runs nothing, so it works in a saved output too.
  const seen = live ? (order?.slice(0, ran) ?? []) : savedOrder(debug);
  const shown = shownNode(debug, selection);
  const here = seen.includes(shown ?? "") ? seen.indexOf(shown!) : seen.length;
  const [before, after] = [seen[here - 1], seen[here + 1]];
  const atTheEnd = after === undefined && (done || !live);
  return (
    <div className="wb-debug-strip" role="group" aria-label="Debugger">
      <Button
        compact
        icon="back"
        label="Previous node"
        disabled={busy || before === undefined}
        onClick={() => onSelect([before!])}
      />
      <Button
        icon="step"
        label="Next node"
        disabled={atTheEnd}
        onClick={() => (after === undefined ? send({ type: "debug_step" }) : onSelect([after]))}
      />
      {live && (
        <>
          <Button
            icon="play"
            label="Continue"
            hint="Run to the next breakpoint, or to the end of the step"
            disabled={busy || done}
            onClick={() => send({ type: "debug_resume" })}
          />
          <Button
            compact
            icon={busy ? "stop" : "reset"}
            label={busy ? "Stop the debugger" : "Back to the first node"}
            disabled={!order && !busy}
            onClick={() => send(busy ? { type: "debug_stop" } : { type: "debug", on: true })}
          />
          <span className="wb-debug-search">
            <Button label="Find first NaN" disabled={busy} onClick={() => find(false)} />
            <label>
              in
              <input
                type="number"
                min={1}
                aria-label="Number of steps to search"
                value={steps}
                onChange={(event) => setSteps(event.target.value)}
                onKeyDown={(event) => event.key === "Enter" && !busy && find(false)}
              />
              steps
            </label>
            <label title="Stop at the first infinity too">
              <input type="checkbox" checked={inf} onChange={() => setInf(!inf)} />
              or inf
            </label>
          </span>
          {debug.inherited && (
            <Button primary label="Reset and search" disabled={busy} onClick={() => find(true)} />
          )}
        </>
      )}
      <span className="wb-debug-status" role="status">
        {busy && <progress aria-label="The debugger is running" />}
        {order && `Step ${step}: ${ran.toLocaleString("en")} of ${count(order.length, "node")}`}
      </span>
    </div>
  );
}

function savedOrder({ order = [], frames = [] }: DebugDocument): string[] {
  const saved = new Set(frames.map(({ node }) => node));
  return order.filter((name) => saved.has(name));
}

function shownNode({ at }: DebugDocument, selection: string[]): string | undefined {
  return selection.length === 1 ? selection[0] : (at ?? undefined);
}

export function DebugPanel(props: DebugProps) {
  return props.debug?.active ? <Shown {...props} debug={props.debug} /> : null;
}

function Shown(props: DebugProps & { debug: DebugDocument }) {
  const { debug, selection, send } = props;
  const { live } = useContext(HostContext);
  const { order, ran = 0, frames, moves, busy, problem, note, caveat, ahead } = debug;
  const name = shownNode(debug, selection);
  const frame = frames?.find(({ node }) => node === name);
  const position = order?.indexOf(name ?? "") ?? -1;
  const hasRun = position >= 0 && position < ran;
  const missing = live && hasRun && !frame && !busy;
  useEffect(() => {
    if (missing) send({ type: "debug_frame", node: name! });
  }, [missing, name, moves, send]);
  return (
    <section className="wb-panel wb-debug" aria-label="Debugged node">
      {problem && <Alert>{problem}</Alert>}
      {note && (
        <p className="wb-headline" role="status">
          {note}
        </p>
      )}
      {name !== undefined && (order || live) && (
        <div className="wb-panel-tools">
          <Heading name={name} frame={frame} />
          <Breakpoint node={name} {...props} />
        </div>
      )}
      {frame ? <Tensors frame={frame} {...props} /> : <Empty>{whyEmpty(debug, name, live)}</Empty>}
      {!!ahead && (
        <p className="wb-muted">
          This is {count(ahead, "step")} ahead of the session, which is unchanged.
        </p>
      )}
      {caveat && <p className="wb-note">{caveat}</p>}
    </section>
  );
}

function whyEmpty({ order, ran = 0 }: DebugDocument, name: string | undefined, live: boolean) {
  if (!order)
    return (
      "Press Next node to go through the next step, or select a node and give it a breakpoint. " +
      "The debugger works on copies of the variables, so it changes nothing."
    );
  if (name === undefined) return "Press Next node.";
  if (!order.includes(name)) return "This step does not need that node.";
  if (order.indexOf(name) >= ran)
    return live
      ? "It has yet to run. Give it a breakpoint, and press Continue."
      : "It had not run.";
  return live
    ? "Its tensors are not at hand. Give it a breakpoint, and go back to the first node."
    : "Its tensors were not saved.";
}

function Heading({ name, frame }: { name: string; frame?: DebugFrame }) {
  return (
    <p className="wb-headline wb-spacer">
      <b>{name}</b>
      {frame && (
        <>
          {frame.op === "feed" ? " is fed" : ` = ${frame.op}(${frame.inputs.join(", ")})`}{" "}
          <span className="wb-muted">
            on {frame.device}
            {frame.source && `, made at ${frame.source}`}
          </span>
        </>
      )}
    </p>
  );
}

function Breakpoint({ node, debug, send }: DebugProps & { node: string }) {
  if (!useContext(HostContext).live) return null;
  return (
    <label>
      <input
        type="checkbox"
        checked={debug?.breakpoints?.includes(node) ?? false}
        onChange={(event) => send({ type: "debug_break", node, on: event.target.checked })}
      />
      Breakpoint
    </label>
  );
}

function Tensors({ frame, debug, onSelect }: DebugProps & { frame: DebugFrame }) {
  const marks = new Map(frame.marks);
  const list = (names: string[], follows: boolean) =>
    names.map((name) => (
      <Tensor
        key={name}
        tensor={debug!.tensors!.find((tensor) => tensor.name === name)!}
        mark={marks.get(name)}
        onFollow={follows ? () => onSelect([nodeOf(name)]) : undefined}
      />
    ));
  return (
    <>
      {frame.reason && !debug?.problem && (
        <p className="wb-debug-reason" role="status">
          {frame.reason}{" "}
          {frame.cause && (
            <button type="button" className="wb-link" onClick={() => onSelect([frame.cause!])}>
              Go to {frame.cause}
            </button>
          )}
        </p>
      )}
      <div className="wb-tensors" tabIndex={0} role="group" aria-label="Inputs and outputs">
        {list(frame.inputs, true)}
        {frame.outputs.length > 0 && (
          <div className="wb-tensors-out">
            {frame.inputs.length > 0 && (
              <span className="wb-gives" role="img" aria-label="gives">
                →
              </span>
            )}
            {list(frame.outputs, false)}
          </div>
        )}
        {frame.omitted > 0 && <p className="wb-muted">and {count(frame.omitted, "more tensor")}</p>}
      </div>
    </>
  );
}
