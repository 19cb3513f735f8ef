/** An arrow from each launch on the host to the kernel or copy that it queued. */
import type { TimelineDocument } from "../documents";
import { type Bar, rangeOf } from "./bars";
import { ROW_HEIGHT, rowTop } from "./rows";
import { fewEnough, type Transfer } from "./transfers";

export interface Launch extends Transfer {
  /** The time at the arrow's tail. Its tip is at the start of the bar. */
  queued: number;
}

export function launchesIn(timeline: TimelineDocument, bars: Bar[], tops: number[]): Launch[] {
  const { launch, activity, row } = timeline.spans;
  const all = bars.flatMap((bar) => {
    const span = launch?.[bar.span] ?? -1;
    if (span < 0 || bar.count > 1) return [];
    const { lane } = timeline.activities[activity[span]!]!;
    const [source, own] = [rowTop(tops, { lane, row: row[span]! }), rowTop(tops, bar)];
    const [from, to] =
      source < own ? [source + ROW_HEIGHT - 1, own] : [source, own + ROW_HEIGHT - 1];
    // An idle stream begins before the launching call returns, and no arrow leads back in time.
    const { start, end } = rangeOf(timeline, span);
    return [{ bar, from, to, queued: Math.min((start + end) / 2, bar.start) }];
  });
  return fewEnough(all);
}

/** From (x1, from) to (x2, to), moving sideways only between rows, where it strikes out no caption. */
export function curve(x1: number, x2: number, { from, to }: Transfer): string {
  const gap = from < to ? 1 : -1;
  return `M${x1} ${from}C${x1} ${from + 4 * gap} ${x2} ${from} ${x2} ${from + 6 * gap}V${to}`;
}
