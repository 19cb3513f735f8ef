/** Step, Run, Stop, Reset and the JIT switch, with the progress of a run. */
import { type ReactNode, useContext, useState } from "react";

import { Button, Switch } from "../controls";
import type { ProgressDocument } from "../documents";
import { count } from "../format";
import { HostContext } from "../host";
import type { Send } from "./commands";

interface ToolbarProps {
  progress: ProgressDocument;
  send: Send;
  /** Shown at the far end. */
  children: ReactNode;
}

export function Toolbar({
  progress: { running, done, total, steps, jit },
  send,
  children,
}: ToolbarProps) {
  const [wanted, setWanted] = useState("50");
  const run = () => send({ type: "run", steps: Number(wanted) });
  if (!useContext(HostContext).live) {
    return (
      <div className="wb-toolbar">
        <span className="wb-status">
          Saved{steps > 0 && ` after ${count(steps, "step")}`}
          {jit && ", with the JIT on"}. Editing and running need a kernel.
        </span>
        {children}
      </div>
    );
  }
  return (
    <div className="wb-toolbar" role="group" aria-label="Run controls">
      <Button
        icon="step"
        label="Step"
        disabled={running}
        onClick={() => send({ type: "run", steps: 1 })}
      />
      <span className="wb-joined">
        <Button primary icon="play" label="Run" disabled={running} onClick={run} />
        <input
          type="number"
          min={1}
          aria-label="Number of steps to run"
          title="Number of steps to run"
          value={wanted}
          onChange={(event) => setWanted(event.target.value)}
          onKeyDown={(event) => event.key === "Enter" && !running && run()}
        />
      </span>
      <Button icon="stop" label="Stop" disabled={!running} onClick={() => send({ type: "stop" })} />
      <Button icon="reset" label="Reset" onClick={() => send({ type: "reset" })} />
      <Switch
        label="JIT"
        hint="Compile clusters of nodes to machine code"
        on={jit}
        onChange={(on) => send({ type: "jit", on })}
      />
      <span className="wb-status" role="status">
        {running && <progress aria-label="Progress of the run" value={done} max={total} />}
        {running ? `${done} of ${total}` : steps > 0 && `${count(steps, "step")} run`}
      </span>
      {children}
    </div>
  );
}
