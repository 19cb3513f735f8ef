/** The words around a timeline's bars: the legend, the lanes' names and the tooltip. */
import { useMemo } from "react";

import { classes, painted } from "../controls";
import { labelInTask } from "../devices";
import type { TimelineDocument } from "../documents";
import { count, formatBytes, formatTime } from "../format";
import type { Track } from "../memory/curves";
import { TrackNames } from "../memory/Tracks";
import { activityOf, type Bar } from "./bars";
import {
  firstLanesOfTasks,
  HEADER_HEIGHT,
  heightOf,
  laneTops,
  ROW_HEIGHT,
  rowTop,
  scrolls,
} from "./rows";

const KINDS = ["op", "plan", "compile", "launch", "copy", "network", "wait", "feed", "fetch"];
const LONGEST_HEADING = 200;

export function Legend({ timeline }: { timeline: TimelineDocument }) {
  const present = useMemo(() => new Set(timeline.activities.map(({ kind }) => kind)), [timeline]);
  const predicted = timeline.activities.some(({ timing }) => timing === "predicted");
  const kinds = new Set([...KINDS.filter((kind) => present.has(kind)), ...present]);
  return (
    <div className="wb-legend" style={painted(timeline.devices[0])}>
      {[...kinds].map((kind) => (
        <span key={kind}>
          <svg width={14} height={12} aria-hidden>
            <g className="wb-swatch" data-kind={kind}>
              <rect x={1} y={1} width={12} height={10} rx={2} />
            </g>
          </svg>
          {kind}
        </span>
      ))}
      {predicted && <b>predicted, not measured</b>}
    </div>
  );
}

export function LaneNames({ timeline, tracks }: { timeline: TimelineDocument; tracks: Track[] }) {
  const { lanes, devices } = timeline;
  const firsts = firstLanesOfTasks(timeline);
  return (
    <div className="wb-lane-names" style={{ paddingTop: HEADER_HEIGHT }}>
      {lanes.map((lane, index) => {
        const device = devices.find(({ name }) => name === lane.device);
        const own = lanes.filter((other) => other.device === lane.device);
        // A label goes down the device's lanes, "GPU:0" and then "(emulated)", if it has room.
        const label = device && labelInTask(device);
        const words = own.length > 1 ? label?.split(/ (?=\((?:emulated|predicted))/) : [label];
        return (
          <div
            key={index}
            className={classes(index > 0 && firsts.includes(index) && "wb-next-task")}
            style={{ ...painted(device), height: heightOf(lane) }}
            title={`${device?.label}: ${lane.label}`}
          >
            {device?.task !== undefined && (
              <b className="wb-lane-task">{firsts.includes(index) && `task ${device.task}`}</b>
            )}
            <b className={own[0] === lane ? undefined : "wb-continued"}>
              {words?.[own.indexOf(lane)]}
            </b>
            <span>{lane.label}</span>
          </div>
        );
      })}
      <TrackNames tracks={tracks} />
    </div>
  );
}

interface TooltipProps {
  timeline: TimelineDocument;
  bar: Bar;
  x: number;
  width: number;
}

export function Tooltip({ timeline, bar, x, width }: TooltipProps) {
  const { detail, direction, nbytes, timing, cold } = activityOf(timeline, bar.span);
  const facts = [
    `${formatTime(bar.end - bar.start)} (${timing})`,
    nbytes ? formatBytes(nbytes) : "",
    direction,
    timeline.steps.length > 1 || cold
      ? `step ${timeline.spans.step[bar.span]}${cold ? ", cold" : ""}`
      : "",
  ];
  // Anchoring at the same fraction of its own width keeps the tooltip inside the chart.
  const along = 100 * Math.min(Math.max(x / width, 0), 1);
  // Lanes that scroll would clip a tooltip above the first rows.
  const y = rowTop(laneTops(timeline.lanes), bar);
  const below = scrolls(timeline.lanes) && y < 3 * ROW_HEIGHT;
  const top = below ? y + ROW_HEIGHT + 2 : y - 3;
  const heading = detail.length > LONGEST_HEADING ? `${detail.slice(0, LONGEST_HEADING)}…` : detail;
  return (
    <div
      className="wb-tooltip"
      role="status"
      style={{ left: `${along}%`, top, translate: `-${along}% ${below ? 0 : -100}%` }}
    >
      <b>{bar.count > 1 ? count(bar.count, "short span") : heading}</b>
      {bar.count > 1 ? "Click to zoom in." : facts.filter(Boolean).join(" · ")}
    </div>
  );
}
