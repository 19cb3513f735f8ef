/** A trace, with a lane per device and stream. It shows one step at first, and zooms to any range. */
import { type KeyboardEvent, type PointerEvent, useEffect, useMemo, useRef, useState } from "react";

import { Button, classes, Empty, useSize, ZoomButtons } from "../controls";
import type { TimelineDocument } from "../documents";
import { PictureMenu } from "../export/PictureMenu";
import { count, formatTime } from "../format";
import { TRACK_HEIGHT, type Track, tracksOf } from "../memory/curves";
import { TrackTooltip } from "../memory/Tracks";
import { Assumptions } from "../prediction/parts";
import { afterClick, type Selecting } from "../selection";
import { activityOf, type Bar, barsIn, type Range, rangeOf, typicalStep } from "./bars";
import { Chart } from "./Chart";
import { LaneNames, Legend, Tooltip } from "./labels";
import { padded, shifted, zoomed } from "./range";
import { laneTops, rowAt, scrolls } from "./rows";
import { useView } from "./useView";

interface TimelineProps extends Selecting {
  timeline: TimelineDocument;
  /** What to say when there are no spans. */
  empty: string;
  /** A step gets at least this much of the axis, so that two timelines can share a scale. */
  leastLength?: number;
}

const MAX_COMPILATIONS = 3;
const SLACK_PIXELS = 3;
const PAGES: Record<string, number> = { PageDown: 0.8, PageUp: -0.8 };

export function Timeline({ empty, ...props }: TimelineProps) {
  return props.timeline.steps.length === 0 ? <Empty>{empty}</Empty> : <Lanes {...props} />;
}

function Lanes({ timeline, leastLength, selection, onSelect }: Omit<TimelineProps, "empty">) {
  const [surface, { width }] = useSize<HTMLDivElement>();
  const view = useView(timeline, leastLength);
  const { step, resumed, range, origin, showStep, setRange, links } = view;
  const tracks = useMemo(() => tracksOf(timeline), [timeline]);
  const [reading, setReading] = useState<{ track: Track; time: number; top: number }>();
  const highlight = links?.highlight;
  const [pointed, setPointed] = useState<{ timeline: TimelineDocument; bar: Bar } | null>(null);
  const whole = useRef<HTMLDivElement>(null);
  const drag = useRef<{ x: number; range: Range; moved: boolean }>(null);
  const bars = useMemo(
    () => barsIn(timeline, range, Math.max(width, 1), selection, highlight),
    [timeline, range, width, selection, highlight],
  );
  const pixel = (range.end - range.start) / width;
  const bar = pointed?.timeline === timeline ? pointed.bar : undefined;
  const point = (next: Bar | undefined) => setPointed(next ? { timeline, bar: next } : null);

  // React listens to the wheel passively, and so could not stop the browser's own zoom.
  useEffect(() => {
    const element = surface.current;
    const onWheel = (event: WheelEvent) => {
      if (!element || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      const anchor = (event.clientX - element.getBoundingClientRect().left) / width;
      setRange(zoomed(range, Math.exp(-event.deltaY / 250), anchor));
    };
    element?.addEventListener("wheel", onWheel, { passive: false });
    return () => element?.removeEventListener("wheel", onWheel);
  });

  function barUnder(event: PointerEvent): Bar | undefined {
    const box = event.currentTarget.getBoundingClientRect();
    const { lane, row } = rowAt(timeline.lanes, laneTops(timeline.lanes), event.clientY - box.top);
    const time = range.start + (event.clientX - box.left) * pixel;
    const distance = ({ start, end }: Bar) => Math.max(start - time, time - end, 0);
    return bars
      .filter(
        (other) =>
          other.lane === lane && other.row === row && distance(other) <= SLACK_PIXELS * pixel,
      )
      .sort((a, b) => distance(a) - distance(b) || b.start - a.start)[0];
  }

  function trackUnder(event: PointerEvent) {
    const box = event.currentTarget.getBoundingClientRect();
    const first = laneTops(timeline.lanes).at(-1)!;
    const index = Math.floor((event.clientY - box.top - first) / TRACK_HEIGHT);
    const [track, time] = [tracks[index], range.start + (event.clientX - box.left) * pixel];
    return track && { track, time, top: first + index * TRACK_HEIGHT };
  }

  function onPointerMove(event: PointerEvent) {
    setReading(drag.current ? undefined : trackUnder(event));
    const held = drag.current;
    if (held && (held.moved || Math.abs(event.clientX - held.x) > SLACK_PIXELS)) {
      held.moved = true;
      setRange(shifted(held.range, (held.x - event.clientX) * pixel));
      point(undefined);
    } else point(barUnder(event));
  }

  function onPointerUp(event: PointerEvent) {
    const clicked = drag.current && !drag.current.moved;
    drag.current = null;
    if (!clicked) return;
    if (trackUnder(event)) return links?.openTab("Memory");
    const hit = barUnder(event);
    const nodes = hit ? activityOf(timeline, hit.span).nodes : [];
    if (hit && hit.count > 1) setRange(zoomed(hit, 1 / 3));
    else if (hit && nodes.length === 0) setRange(padded(hit));
    else onSelect(afterClick(selection, nodes, event));
  }

  /** Selects the span before or after the current one, and brings it into view. */
  function walk(by: number) {
    const firstInView = bars.find(({ start }) => start >= range.start) ?? bars[0];
    const span = bar ? bar.span + by : (firstInView?.span ?? 0);
    if (span < 0 || span >= timeline.spans.start.length) return;
    const { lane, nodes } = activityOf(timeline, span);
    const next = rangeOf(timeline, span);
    point({ ...next, lane, row: timeline.spans.row[span]!, span, count: 1, selected: true });
    onSelect(nodes);
    if (next.start < range.start || next.start > range.end) {
      setRange(shifted(range, next.start - (range.start + range.end) / 2));
    }
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.ctrlKey || event.metaKey) return;
    if (event.key === "ArrowRight") walk(1);
    else if (event.key === "ArrowLeft") walk(-1);
    else if (event.key === "+" || event.key === "=") setRange(zoomed(range, 2));
    else if (event.key === "-") setRange(zoomed(range, 0.5));
    else if (event.key === "Enter" && bar) setRange(padded(bar));
    else if (PAGES[event.key]) setRange(shifted(range, PAGES[event.key]! * width * pixel));
    else if (event.key === "0") showStep(step);
    else if (event.key === "Escape") onSelect([]);
    else return;
    event.preventDefault();
  }

  return (
    <div className="wb-timeline" ref={whole}>
      <div className="wb-timeline-tools">
        <Legend timeline={timeline} />
        <StepPicker {...{ timeline, step, resumed }} onPick={showStep} sliding={!links} />
        <ZoomButtons
          of="the timeline"
          onIn={() => setRange(zoomed(range, 2))}
          onOut={() => setRange(zoomed(range, 0.5))}
          onFit={() => showStep(step)}
        />
        <PictureMenu of="timeline" subject={whole} />
      </div>
      <div className={classes("wb-lanes", scrolls(timeline.lanes) && "wb-scrolling")}>
        <LaneNames timeline={timeline} tracks={tracks} />
        <div
          ref={surface}
          className="wb-timeline-surface"
          role="application"
          aria-label="Timeline. Left and right arrows select bars; Enter zooms to one; plus and minus zoom."
          tabIndex={0}
          data-lm-suppress-shortcuts
          onKeyDown={onKeyDown}
          onPointerDown={(event) => {
            if (event.button !== 0) return;
            drag.current = { x: event.clientX, range, moved: false };
            event.currentTarget.setPointerCapture(event.pointerId);
          }}
          onPointerMove={onPointerMove}
          onPointerUp={onPointerUp}
          onPointerCancel={() => (drag.current = null)}
          onPointerLeave={() => {
            point(undefined);
            setReading(undefined);
          }}
          onBlur={() => point(undefined)}
        >
          {width > 0 && <Chart {...{ timeline, bars, tracks, range, origin, width }} />}
          {reading && <TrackTooltip {...reading} range={range} />}
          {bar && (
            <Tooltip
              {...{ timeline, bar, width }}
              x={((bar.start + bar.end) / 2 - range.start) / pixel}
            />
          )}
        </div>
      </div>
      <Compilations timeline={timeline} onPick={showStep} />
      <Assumptions open lines={timeline.assumptions ?? []} />
    </div>
  );
}

/** A timeline opens on a warm step, so these lead to the steps that compiled. */
function Compilations({ timeline, onPick }: Omit<StepPickerProps, "step" | "sliding" | "resumed">) {
  const { spans, steps, activities } = timeline;
  const found = useMemo(
    () => spans.activity.flatMap((at, span) => (activities[at]!.kind === "compile" ? [span] : [])),
    [spans, activities],
  );
  if (found.length === 0) return null;
  return (
    <div className="wb-compilations" data-no-picture>
      {found.slice(0, MAX_COMPILATIONS).map((span) => (
        <p key={span}>
          <button
            type="button"
            className="wb-link"
            onClick={() => onPick(steps.findIndex(({ step }) => step === spans.step[span]))}
          >
            Step {spans.step[span]}
          </button>{" "}
          took {formatTime(spans.duration[span]!)} to {activityOf(timeline, span).detail}.
        </p>
      ))}
      {found.length > MAX_COMPILATIONS && (
        <p className="wb-muted">and {count(found.length - MAX_COMPILATIONS, "more compilation")}</p>
      )}
    </div>
  );
}

interface StepPickerProps {
  timeline: TimelineDocument;
  step: number | null;
  onPick: (step: number | null) => void;
  /** False where the tab bar has the slider. */
  sliding: boolean;
  /** The step to go back to from all steps. */
  resumed: number;
}

function StepPicker({ timeline, step, onPick, sliding, resumed }: StepPickerProps) {
  const { steps } = timeline;
  const last = steps.length - 1;
  const typical = useMemo(() => typicalStep(timeline), [timeline]);
  if (last === 0) return null;
  const label =
    step === null
      ? count(steps.length, "step")
      : `step ${steps[step]?.step}${step === typical && last > 2 ? " (median)" : ""}`;
  return (
    <>
      {sliding && (
        <input
          type="range"
          aria-label="Step shown"
          aria-valuetext={label}
          max={last}
          value={step ?? typical}
          onChange={(event) => onPick(event.target.valueAsNumber)}
        />
      )}
      {sliding && <span className="wb-step-label">{label}</span>}
      <Button
        label="All steps"
        pressed={step === null}
        onClick={() => onPick(step === null ? resumed : null)}
      />
    </>
  );
}
