/** A step's time against its size. Python describes the figure, as it does for a cell's output. */
import Plotly from "plotly.js-basic-dist-min";
import { useContext, useEffect } from "react";

import { useSize } from "../controls";
import { HostContext } from "../host";
import type { Send } from "../workbench/commands";
import type { Swept } from "./documents";
import { Assumptions, Dismiss } from "./parts";

export function Sweep({ sweep, send }: { sweep: Swept; send: Send }) {
  const { live } = useContext(HostContext);
  const { figure, verdicts, length, lengths } = sweep;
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
    <section className="wb-panel wb-what-if" aria-label="Size sweep">
      <div className="wb-panel-tools">
        <p className="wb-headline">{verdicts.join(" ")}</p>
        <label className="wb-muted">
          Size replaces each axis of length
          <select
            value={length}
            disabled={!live}
            onChange={({ target }) => send({ type: "sweep", length: Number(target.value) })}
          >
            {lengths.map((option) => (
              <option key={option}>{option}</option>
            ))}
          </select>
        </label>
        {live && <Dismiss label="Dismiss the sweep" send={send} />}
      </div>
      <div className="wb-plot" ref={frame} role="img" aria-label="A step's time against its size">
        <div />
      </div>
      <Assumptions lines={sweep.assumptions} />
    </section>
  );
}
