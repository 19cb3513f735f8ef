/** From live bytes over time to outlines, with never many more corners than there are pixels. */
import type { Device, MemoryCurve, TimelineDocument } from "../documents";
import type { Range } from "../timeline/bars";

export const TRACK_HEIGHT = 34;
const MAX_TRACKS = 8;

/** One device's curves, a step each. */
export interface Track {
  device: Device;
  curves: MemoryCurve[];
  peak: number;
}

/** The devices that hold memory, in the lanes' order. Of many, those that hold most. */
export function tracksOf({ devices, memory }: TimelineDocument, most = MAX_TRACKS): Track[] {
  const tracks = devices.map((device) => {
    const curves = memory?.curves.filter((curve) => curve.device === device.name) ?? [];
    const peak = curves.reduce((top, each) => Math.max(top, memory!.peaks[each.peak]!.nbytes), 0);
    return { device, curves, peak };
  });
  const largest = tracks.toSorted((a, b) => b.peak - a.peak).slice(0, most);
  return tracks.filter((track) => track.peak > 0 && largest.includes(track));
}

/** The bytes at a track's top: its own peak, unless that would make a few bytes look like much. */
export function scaleOf(track: Track, tracks: Track[]): number {
  return Math.max(track.peak, ...tracks.map(({ peak }) => peak / 10));
}

/** Undefined between steps. */
export function bytesAt(curves: MemoryCurve[], time: number): number | undefined {
  const curve = curves.find(({ times }) => times[0]! <= time && time <= times.at(-1)!);
  return curve?.bytes[curve.times.findLastIndex((each) => each <= time)];
}

/** For each pixel's column, the most that is live at any time in it, or -1 between steps. */
export function columns(curves: MemoryCurve[], range: Range, width: number): number[] {
  const highest = new Array<number>(Math.ceil(width)).fill(-1);
  const x = (time: number) => ((time - range.start) / (range.end - range.start)) * width;
  for (const { times, bytes } of curves) {
    if (times[0]! > range.end || times.at(-1)! < range.start) continue;
    for (let point = 0; point < times.length - 1; point++) {
      const from = Math.round(x(times[point]!));
      const until = Math.min(Math.max(Math.round(x(times[point + 1]!)), from + 1), highest.length);
      for (let column = Math.max(from, 0); column < until; column++)
        highest[column] = Math.max(highest[column]!, bytes[point]!);
    }
  }
  return highest;
}

/** A path round the columns, standing on `y(0)`. */
export function outline(highest: number[], y: (bytes: number) => number): string {
  return [...highest, -1]
    .map((bytes, column) => {
      const before = highest[column - 1] ?? -1;
      if (bytes === before) return "";
      const along = before < 0 ? `M${column} ${y(0)}` : `H${column}`;
      return `${along}V${y(Math.max(bytes, 0)).toFixed(1)}`;
    })
    .join("");
}
