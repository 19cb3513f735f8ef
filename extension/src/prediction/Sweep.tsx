/** A step's time against its size. Python describes the figure, as it does for a cell's output. */
import Plotly from "plotly.js-basic-dist-min";
import { useContext, useEffect } from "react";

import { Button, useSize } from "../controls";
import type { PredictionDocument, Swept } from "../documents";
import { HostContext } from "../host";
import { useUntilChanged } from "../linked";
import type { Send } from "../workbench/commands";
import { Assumptions, Dismiss } from "./parts";

interface SweepProps {
  prediction: PredictionDocument;
  running: boolean;
  send: Send;
}

export function Sweep({
  prediction: { axes = [], axis, sweep, share },
  running,
  send,
}: SweepProps) {
  const { live } = useContext(HostContext);
  const [picked, pick] = useUntilChanged<number>(axes.join());
  const chosen = picked ?? axis ?? 0;
  if (!sweep && !(live && axes.length > 0)) return null;
  return (
    <section className="wb-panel wb-what-if" aria-label="Size sweep">
      {live && (
        <div className="wb-panel-tools">
          <label className="wb-sweep-axis">
            Vary
            <select value={chosen} onChange={({ target }) => pick(Number(target.value))}>
              {axes.map((label, index) => (
                <option key={index} value={index}>
                  {label}
                </option>
              ))}
            </select>
          </label>
          <Button
            primary
            label="Start"
            hint="Time a step at each size"
            disabled={running || share !== null}
            onClick={() => send({ type: "sweep", axis: chosen })}
          />
          <span className="wb-spacer" />
          <Dismiss label="Dismiss the sweep" send={send} />
        </div>
      )}
      {sweep && <Curves {...sweep} />}
    </section>
  );
}

function Curves({ figure, verdicts, varied, length, assumptions }: Swept) {
  const [frame, { width, height }] = useSize<HTMLDivElement>();

  useEffect(() => {
    const element = frame.current?.firstElementChild as HTMLElement | null;
    if (!element || !width) return;
    const { data, layout } = structuredClone(figure); // plotly writes to what it is given
    const config = { displayModeBar: false, showTips: false };
    void Plotly.react(element, data, { ...layout, width, height }, config);
  }, [frame, width, height, figure]);

  useEffect(() => {
    const element = frame.current?.firstElementChild as HTMLElement | null;
    return () => void (element && Plotly.purge(element));
  }, [frame]);

  return (
    <>
      <p className="wb-headline">
        {verdicts.join(" ")}{" "}
        <span className="wb-muted">
          The size is of {varied ?? `every axis of length ${length}`}.
        </span>
      </p>
      <div className="wb-plot" ref={frame} role="img" aria-label="A step's time against its size">
        <div />
      </div>
      <Assumptions lines={assumptions} />
    </>
  );
}
