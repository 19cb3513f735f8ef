/** The Memory tab: one device's live bytes through the step on the slider, and what makes its peak. */
import { useMemo, useState } from "react";

import { Empty, painted, useSize } from "../controls";
import type { Device, MemoryCurve, Peak, TimelineStep, TimelineDocument } from "../documents";
import { count, formatBytes } from "../format";
import { useLinks } from "../linked";
import { afterClick, type Selecting } from "../selection";
import { afterPlanning, type Range, typicalStep } from "../timeline/bars";
import { ticks } from "../timeline/range";
import { columns, outline, tracksOf } from "./curves";

const ROLES: Record<string, string> = {
  tensor: "computed in this step",
  constant: "constant",
  variable: "variable",
  copy: "copied from another device",
  staging: "pinned for a copy",
  scratch: "the kernel's temporaries",
  result: "copied for the caller",
  "converted feed": "feed, converted to its dtype",
};
const [LEFT, TOP, PLOT_HEIGHT, AXIS_HEIGHT] = [58, 12, 96, 22];

export function Memory({ timeline, ...selecting }: Selecting & { timeline: TimelineDocument }) {
  const index = useLinks()?.stepIndex;
  const tracks = useMemo(() => tracksOf(timeline, Infinity), [timeline]);
  const [chosen, choose] = useState<string>();
  const step = timeline.steps[index ?? typicalStep(timeline)];
  if (!step) return <Empty>Press Step or Run to see where the memory goes.</Empty>;
  const track =
    tracks.find(({ device }) => device.name === chosen) ??
    tracks.toSorted((a, b) => b.peak - a.peak)[0];
  if (!track && timeline.memory?.curves.length)
    return <Empty>These steps hold no memory of their own.</Empty>;
  if (!track) {
    return (
      <Empty>
        This trace does not say which buffers its ops used. Memory needs the graph and its plan: run
        the graph with session.trace(…).
      </Empty>
    );
  }
  const { device } = track;
  const curve = track.curves.find((each) => each.step === step.step);
  const peak = curve && timeline.memory!.peaks[curve.peak]!;
  const isKept = timeline.memory!.curves.some((each) => each.step <= step.step);
  return (
    <div className="wb-panel wb-memory" style={painted(device)}>
      <div className="wb-panel-tools">
        <p className="wb-headline">
          {peak ? (
            <>
              {device.label} peaks at <b>{formatBytes(peak.nbytes)}</b>
              {peak.during && `, during ${peak.during}`}.
            </>
          ) : isKept ? (
            `${device.label} holds nothing in step ${step.step}.`
          ) : (
            `The memory of ${device.label} in step ${step.step} is not kept. Pick a later step.`
          )}
        </p>
        <span className="wb-spacer" />
        {tracks.length > 1 && (
          <label>
            Device
            <select value={device.name} onChange={(event) => choose(event.target.value)}>
              {tracks.map(({ device, peak }) => (
                <option key={device.name} value={device.name}>
                  {device.label} · {formatBytes(peak)}
                </option>
              ))}
            </select>
          </label>
        )}
      </div>
      {curve && peak && (
        <>
          <Plot
            {...{ device, curve, step }}
            work={afterPlanning(timeline, step)}
            peak={peak.nbytes}
            most={track.peak}
          />
          <Alive peak={peak} {...selecting} />
          <p className="wb-note">
            At the peak:{" "}
            {peak.roles.map(({ role, nbytes }) => `${role} ${formatBytes(nbytes)}`).join(" · ")}.
            Counted from the plan and this step's sizes, with views and reused buffers once.
            {peak.fed > 0 && ` The ${formatBytes(peak.fed)} of feeds are yours, and not counted.`}
          </p>
        </>
      )}
    </div>
  );
}

interface PlotProps {
  device: Device;
  curve: MemoryCurve;
  step: TimelineStep;
  /** The stretch of the step that the curve covers. */
  work: Range;
  peak: number;
  /** The top of the scale. It is the same in every step, so that steps can be compared. */
  most: number;
}

function Plot({ device, curve, step, work, peak, most }: PlotProps) {
  const [frame, size] = useSize<HTMLDivElement>();
  const width = Math.max(size.width - LEFT - 6, 1);
  const range = { start: work.start, end: Math.max(work.end, work.start + 1) };
  const x = (time: number) => ((time - range.start) / (range.end - range.start)) * width;
  const y = (bytes: number) => TOP + PLOT_HEIGHT * (1 - bytes / most);
  const label = `Live bytes on ${device.label} in step ${step.step}, at most ${formatBytes(peak)}`;
  return (
    <div ref={frame} className="wb-memory-plot">
      <svg width="100%" height={TOP + PLOT_HEIGHT + AXIS_HEIGHT} role="img" aria-label={label}>
        <g transform={`translate(${LEFT})`}>
          {[0, most / 2, most].map((bytes) => (
            <g key={bytes} className="wb-memory-level" transform={`translate(0 ${y(bytes)})`}>
              <line x2={width} />
              <text x={-6} y={4}>
                {formatBytes(bytes)}
              </text>
            </g>
          ))}
          {ticks(range, step.start, width / 110).map(({ time, label }) => (
            <g key={time} className="wb-tick" transform={`translate(${x(time)} ${y(0)})`}>
              <line y2={4} />
              <text y={16}>{x(time) < width - 20 && label}</text>
            </g>
          ))}
          <path className="wb-memory-area" d={outline(columns([curve], range, width), y)} />
          <circle className="wb-memory-peak" cx={x(curve.peakTime)} cy={y(peak)} r={4} />
        </g>
      </svg>
    </div>
  );
}

function Alive({ peak, selection, onSelect }: Selecting & { peak: Peak }) {
  const { tensors } = peak;
  const rest = peak.nbytes - tensors.reduce((sum, { nbytes }) => sum + nbytes, 0);
  return (
    <div className="wb-table-frame">
      <table className="wb-table">
        <thead>
          <tr>
            <th>Alive at the peak</th>
            <th>What it is</th>
            <th className="wb-number">Size</th>
            <th>Share</th>
          </tr>
        </thead>
        <tbody>
          {tensors.map(({ name, role, nbytes, nodes }, index) => (
            <tr key={index} data-selected={nodes.some((node) => selection.includes(node))}>
              <td>
                <button
                  type="button"
                  className="wb-link"
                  onClick={(event) => onSelect(afterClick(selection, nodes, event))}
                >
                  {name}
                </button>
              </td>
              <td>{ROLES[role] ?? role}</td>
              <Size nbytes={nbytes} of={peak.nbytes} />
            </tr>
          ))}
          {peak.count > tensors.length && (
            <tr>
              <td colSpan={2}>{count(peak.count - tensors.length, "smaller tensor")}</td>
              <Size nbytes={rest} of={peak.nbytes} />
            </tr>
          )}
        </tbody>
      </table>
    </div>
  );
}

function Size({ nbytes, of }: { nbytes: number; of: number }) {
  const percent = (100 * nbytes) / of;
  return (
    <>
      <td className="wb-number">{formatBytes(nbytes)}</td>
      <td className="wb-memory-share">
        <i style={{ width: percent }} />
        {percent < 1 ? "<1" : Math.round(percent)}%
      </td>
    </>
  );
}
