/** From spans to the bars that are drawn: never many more than there are pixels. */
import {
  type Activity,
  MERGED_PIXELS,
  NARROW_PIXELS,
  type TimelineStep,
  type TimelineDocument,
} from "../documents";
import type { Highlight } from "../linked";

/** A stretch of time, in the document's nanoseconds. */
export interface Range {
  start: number;
  end: number;
}

export interface Bar extends Range {
  lane: number;
  row: number;
  /** The span that it is drawn as: one of the kind that took most of its time. */
  span: number;
  /** More than 1 when narrow neighbours were merged. */
  count: number;
  selected: boolean;
  /** Whether something is highlighted, and this is no part of it. */
  dimmed?: true;
}

const MAX_BARS = 1500;
const COARSEST = 64; // times a pixel

export function activityOf(timeline: TimelineDocument, span: number): Activity {
  const activity = timeline.activities[timeline.spans.activity[span]!]!;
  if (activity.name !== "") return activity;
  const name = timeline.names[timeline.spans.name[span]!]!;
  return { ...activity, name, detail: activity.detail + name };
}

export function rangeOf({ spans }: TimelineDocument, span: number): Range {
  const start = spans.start[span]!;
  return { start, end: start + spans.duration[span]! };
}

/**
 * The bars for `range`, drawn `pixels` wide. A span that is selected or highlighted is never hidden
 * in a bar that is not.
 */
export function barsIn(
  timeline: TimelineDocument,
  range: Range,
  pixels: number,
  selection: string[],
  highlight?: Highlight | null,
): Bar[] {
  const isDimmed = dimmedBy(timeline, highlight);
  const { start, duration } = timeline.spans;
  const chosen = new Set(selection);
  const isSelected = timeline.activities.map(({ nodes }) => nodes.some((name) => chosen.has(name)));
  const inView: number[] = [];
  for (let span = 0; span < start.length && start[span]! <= range.end; span++) {
    if (start[span]! + duration[span]! >= range.start) inView.push(span);
  }
  const pixel = (range.end - range.start) / pixels;
  const mergedBelow = (time: number) => merged(timeline, inView, time, isSelected, isDimmed);
  if (inView.length <= pixels / NARROW_PIXELS) return mergedBelow(0);
  // With many rows, even a bar for every few pixels is too many to draw quickly.
  for (let coarseness = 1; ; coarseness *= 2) {
    const bars = mergedBelow(coarseness * pixel);
    if (bars.length <= MAX_BARS || coarseness >= COARSEST) return bars;
  }
}

function dimmedBy(timeline: TimelineDocument, highlight?: Highlight | null) {
  if (!highlight) return () => false;
  const [spans, nodes] = [new Set(highlight.spans), new Set(highlight.nodes)];
  if (highlight.spans) return (span: number) => !spans.has(span);
  const isMeant = timeline.activities.map((each) => each.nodes.some((name) => nodes.has(name)));
  return (span: number) => !isMeant[timeline.spans.activity[span]!];
}

/** `pixel` is a length of time. Spans much shorter than it join their neighbours in their row. */
function merged(
  timeline: TimelineDocument,
  spans: number[],
  pixel: number,
  isSelected: boolean[],
  isDimmed: (span: number) => boolean,
): Bar[] {
  const { activity, start, duration } = timeline.spans;
  const bars: Bar[] = [];
  // By row, and by whether the bar is selected or dimmed. `lead` is how far ahead the bar's kind is.
  const growing: ({ bar: Bar; lead: number } | undefined)[] = [];
  for (const span of spans) {
    const [from, length, row] = [start[span]!, duration[span]!, timeline.spans.row[span]!];
    const { lane, kind } = timeline.activities[activity[span]!]!;
    const selected = isSelected[activity[span]!]!;
    const dimmed = isDimmed(span);
    const slot = 4 * (row * timeline.lanes.length + lane) + 2 * Number(dimmed) + Number(selected);
    const narrow = length < NARROW_PIXELS * pixel;
    const last = growing[slot];
    if (
      narrow &&
      last &&
      from - last.bar.end < pixel &&
      from - last.bar.start < MERGED_PIXELS * pixel
    ) {
      const { bar } = last;
      bar.end = Math.max(bar.end, from + length);
      bar.count++;
      last.lead += kind === timeline.activities[activity[bar.span]!]!.kind ? length : -length;
      if (last.lead < 0) [bar.span, last.lead] = [span, -last.lead];
    } else {
      const bar: Bar = { lane, row, span, start: from, end: from + length, count: 1, selected };
      if (dimmed) bar.dimmed = true;
      bars.push(bar);
      growing[slot] = narrow ? { bar, lead: length } : undefined;
    }
  }
  return bars;
}

/** The index of the step to show first. Python chooses it: the warm step of median length. */
export function typicalStep({
  steps,
  typical,
}: Pick<TimelineDocument, "steps" | "typical">): number {
  if (typical !== undefined) return typical;
  // Older saved outputs do not say.
  const warm = steps
    .filter(({ cold }) => !cold)
    .sort((a, b) => a.end - a.start - (b.end - b.start));
  const median = warm[(warm.length - 1) >> 1];
  return median ? steps.indexOf(median) : steps.length - 1;
}

/** The part of a step that follows its planning, if it had any. */
export function afterPlanning(
  timeline: TimelineDocument,
  { step, start, end, cold }: TimelineStep,
): Range {
  const { spans, activities } = timeline;
  const isPlan = (at: number, span: number) =>
    spans.step[span] === step && activities[at]!.kind === "plan";
  const span = cold ? spans.activity.findIndex(isPlan) : -1;
  return { start: span < 0 ? start : rangeOf(timeline, span).end, end };
}

/** The median time of a node's op: over warm steps, if there are any. */
export function typicalTime(timeline: TimelineDocument, node: string) {
  const runs = timeline.spans.duration.flatMap((duration, span) => {
    const { kind, name, nodes, cold, timing } = activityOf(timeline, span);
    return kind === "op" && nodes.includes(node) ? [{ name, duration, cold, timing }] : [];
  });
  const warm = runs.filter(({ cold }) => !cold);
  const sample = (warm.length > 0 ? warm : runs).sort((a, b) => a.duration - b.duration);
  const median = sample[sample.length >> 1];
  return median && { ...median, runs: sample.length };
}
