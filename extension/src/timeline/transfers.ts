/** An arrow for each tensor that crosses the network, from the lane that sent it to its bar. */
import type { TimelineDocument } from "../documents";
import type { Bar, Range } from "./bars";
import { ROW_HEIGHT, rowTop } from "./rows";

export interface Transfer {
  bar: Bar;
  /** The heights of the arrow's tail and of its tip. */
  from: number;
  to: number;
}

const MAX_ARROWS = 40;

export function transfersIn(
  timeline: TimelineDocument,
  bars: Bar[],
  range: Range,
  tops: number[],
): Transfer[] {
  const all = bars.flatMap((bar) => {
    const { sender } = timeline.activities[timeline.spans.activity[bar.span]!]!;
    if (sender === undefined || bar.count > 1 || bar.start < range.start) return [];
    const [source, own] = [rowTop(tops, { lane: sender, row: 0 }), rowTop(tops, bar)];
    const [above, below] = [0, ROW_HEIGHT - 1];
    const down = source < own;
    return [{ bar, from: source + (down ? below : above), to: own + (down ? above : below) }];
  });
  return fewEnough(all);
}

/** Where there are too many arrows to follow, only the selected ones, or else none. */
export function fewEnough<Arrow extends Transfer>(all: Arrow[]): Arrow[] {
  const choices = [all, all.filter(({ bar }) => bar.selected)];
  return choices.find(({ length }) => length <= MAX_ARROWS) ?? [];
}

export function arrowhead(x: number, { from, to }: Transfer, size = 6): string {
  const back = from < to ? -size : size;
  return `M${x} ${to}l${-0.6 * size} ${back}h${1.2 * size}z`;
}
