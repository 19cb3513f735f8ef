/** The lanes of a timeline, drawn for one range of time. */
import { memo, useId } from "react";

import { classes, painted } from "../controls";
import type { Activity, TimelineDocument } from "../documents";
import { formatBytes, formatTime } from "../format";
import { TRACK_HEIGHT, type Track } from "../memory/curves";
import { Tracks } from "../memory/Tracks";
import { activityOf, type Bar, type Range } from "./bars";
import { curve, launchesIn } from "./launches";
import { ticks } from "./range";
import { firstLanesOfTasks, HEADER_HEIGHT, laneTops, ROW_HEIGHT, rowTop } from "./rows";
import { arrowhead, transfersIn } from "./transfers";

const AXIS_HEIGHT = 18;
const TICK_LENGTH = 4;
const LETTER_WIDTH = 6.6;

interface ChartProps {
  timeline: TimelineDocument;
  bars: Bar[];
  tracks: Track[];
  range: Range;
  /** The time that the axis calls 0. */
  origin: number;
  width: number;
}

export const Chart = memo(function Chart(props: ChartProps) {
  const { timeline, bars, tracks, range, origin, width } = props;
  const hatch = useId();
  const x = (time: number) => ((time - range.start) / (range.end - range.start)) * width;
  /** A stretch of time in pixels, cut off just outside the chart. */
  const extent = ({ start, end }: Range) => {
    const left = Math.max(x(start), -4);
    return { left, length: Math.max(Math.min(x(end), width + 4) - left, 1.5) };
  };
  const tops = laneTops(timeline.lanes);
  const bottom = tops.at(-1)! + tracks.length * TRACK_HEIGHT;
  const paints = timeline.lanes.map(({ device }) =>
    painted(timeline.devices.find(({ name }) => name === device)),
  );
  const steps = timeline.steps
    .filter(
      (step) =>
        step.end >= range.start &&
        step.start <= range.end &&
        (step.cold || extent(step).length > 4),
    )
    .slice(0, width);
  const marks = ticks(range, origin, width / 110);
  const lanes = (
    <svg
      width={width}
      height={bottom + TICK_LENGTH}
      className={classes(bars.some(({ selected }) => selected) && "wb-has-selection")}
      aria-hidden
    >
      <pattern
        id={hatch}
        width={5}
        height={5}
        patternUnits="userSpaceOnUse"
        patternTransform="rotate(45)"
      >
        <rect className="wb-hatch" width={1.5} height={5} />
      </pattern>
      {steps.map((step) => {
        const { left, length } = extent(step);
        const names = step.cold
          ? [
              `step ${step.step} · cold: the first run of this plan or code`,
              `${step.step} cold`,
              "cold",
            ]
          : [`step ${step.step}`, `${step.step}`];
        if (!step.cold && timeline.steps.length === 1 && step.step === 0) return null;
        return (
          <g key={step.step} className={classes("wb-step", step.cold && "wb-cold")}>
            <rect x={left} width={length} height={bottom} />
            <text x={Math.max(left, 0) + 4} y={13}>
              {names.find((name) => name.length * LETTER_WIDTH + 6 < length)}
            </text>
          </g>
        );
      })}
      {marks.map(({ time }) => (
        <g key={time} className="wb-tick" transform={`translate(${x(time)})`}>
          <line y1={HEADER_HEIGHT} y2={bottom + TICK_LENGTH} />
        </g>
      ))}
      <Tracks {...{ tracks, range, width }} top={tops.at(-1)!} />
      {firstLanesOfTasks(timeline).map(
        (lane) =>
          lane > 0 && (
            <line
              key={lane}
              className="wb-task-rule"
              x2={width}
              y1={tops[lane]! + 0.5}
              y2={tops[lane]! + 0.5}
            />
          ),
      )}
      {transfersIn(timeline, bars, range, tops).map((transfer) => {
        const { bar, from, to } = transfer;
        const at = x(bar.start) + 0.5;
        return (
          <g key={bar.span} className={classes("wb-transfer", bar.selected && "wb-selected")}>
            <line x1={at} x2={at} y1={from} y2={to} />
            <circle cx={at} cy={from} r={2.5} />
            <path d={arrowhead(at, transfer)} />
          </g>
        );
      })}
      {launchesIn(timeline, bars, tops).map((launch) => {
        const { bar, queued } = launch;
        const [tail, tip] = [Math.max(x(queued), -width), x(bar.start) + 0.5];
        return (
          tip >= 0 && (
            <g key={bar.span} className={classes("wb-launch", bar.selected && "wb-selected")}>
              <path className="wb-launch-line" d={curve(tail, tip, launch)} />
              <path d={arrowhead(tip, launch, 4)} />
            </g>
          )
        );
      })}
      {bars.map((bar) => {
        const activity = activityOf(timeline, bar.span);
        const { left, length } = extent(bar);
        const box = {
          x: left,
          y: rowTop(tops, bar),
          width: length,
          height: ROW_HEIGHT - 1,
        };
        const duration = timeline.spans.duration[bar.span]!;
        const caption = bar.count > 1 ? undefined : captionOf(activity, duration, length);
        return (
          <g
            key={bar.span}
            className={classes(
              "wb-bar",
              bar.selected && "wb-selected",
              bar.count > 1 && "wb-merged",
              bar.dimmed && "wb-dimmed-bar",
            )}
            style={paints[bar.lane]}
            data-kind={activity.kind}
            data-name={activity.name}
          >
            <rect {...box} rx={bar.count > 1 ? 0 : 2} />
            {activity.kind === "wait" && !caption && (
              <rect {...box} style={{ fill: `url(#${hatch})` }} />
            )}
            {caption && (
              <text x={left + length / 2} y={box.y + 14}>
                {caption}
              </text>
            )}
          </g>
        );
      })}
    </svg>
  );
  return (
    <>
      {lanes}
      <div className="wb-time-axis">
        <svg width={width} height={AXIS_HEIGHT} className="wb-tick" aria-hidden>
          {marks.map(({ time, label }) => (
            <text key={time} x={x(time)} y={12}>
              {x(time) < width - 24 && x(time) > label.length * 3 && label}
            </text>
          ))}
        </svg>
      </div>
    </>
  );
});

/** The longest caption that fits, or else a part of the name: a node's end, or a kernel's start. */
function captionOf(activity: Activity, duration: number, pixels: number): string | undefined {
  const { name, nodes } = activity;
  const letters = Math.floor((pixels - 6) / LETTER_WIDTH);
  const fitting = captions(activity, duration).find((text) => text.length <= letters);
  if (fitting !== undefined || letters < 8) return fitting;
  return nodes.length > 0 ? `…${name.slice(1 - letters)}` : `${name.slice(0, letters - 1)}…`;
}

/** What a bar could say, longest first. */
function captions({ kind, name, nbytes, detail, nodes }: Activity, duration: number): string[] {
  if (kind === "op" || kind === "annotation") return [detail, name];
  if (kind === "compile") return [detail, `compile ${name}`, kind];
  if (kind === "plan") return [name, kind].map((text) => `${text} · ${formatTime(duration)}`);
  if (kind === "network") {
    const bytes = formatBytes(nbytes ?? 0);
    return [`receive ${name} · ${bytes}`, `${name} · ${bytes}`, bytes];
  }
  const size = kind === "copy" && nbytes !== null ? [`copy ${name} · ${formatBytes(nbytes)}`] : [];
  if (nodes.length === 0) return [name, kind]; // another program's names say what they do
  return [...size, kind === "wait" ? `wait for ${name}` : `${kind} ${name}`, kind];
}
