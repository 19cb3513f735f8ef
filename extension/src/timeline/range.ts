/** Moving the visible range of time, and marking its axis. */
import { formatTime } from "../format";
import type { Range } from "./bars";

const SHORTEST = 50; // nanoseconds

export function padded({ start, end }: Range): Range {
  const margin = Math.max((end - start) * 0.015, SHORTEST / 2);
  return { start: start - margin, end: end + margin };
}

/** `range`, slid and if need be shrunk to lie inside `whole`. */
export function within(range: Range, whole: Range): Range {
  const length = Math.min(Math.max(range.end - range.start, SHORTEST), whole.end - whole.start);
  const start = Math.min(Math.max(range.start, whole.start), whole.end - length);
  return { start, end: start + length };
}

/** `range` magnified by `factor`, keeping still the point `anchor` (0 to 1) of the way along it. */
export function zoomed({ start, end }: Range, factor: number, anchor = 0.5): Range {
  const still = start + (end - start) * anchor;
  return { start: still - (still - start) / factor, end: still + (end - still) / factor };
}

export function shifted({ start, end }: Range, by: number): Range {
  return { start: start + by, end: end + by };
}

/** About `wanted` round times since `origin`, with enough digits to tell them apart. */
export function ticks(range: Range, origin: number, wanted: number) {
  const rough = Math.max((range.end - range.start) / wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const marks = [];
  for (let n = Math.ceil((range.start - origin) / gap); origin + n * gap <= range.end; n++) {
    const digits = Math.max(String(Math.abs(n)).length + 1, 3);
    marks.push({ time: origin + n * gap, label: n === 0 ? "0" : formatTime(n * gap, digits) });
  }
  return marks;
}
