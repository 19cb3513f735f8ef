/** Where lanes and their rows lie. A lane has a row for each level at which its spans nest. */
import type { Lane, TimelineDocument } from "../documents";

export const HEADER_HEIGHT = 20;
export const ROW_HEIGHT = 20;
const LANE_PADDING = 4;
const TALLEST = 600;

/** Lanes that are too tall for a cell scroll. */
export function scrolls(lanes: Lane[]): boolean {
  return laneTops(lanes).at(-1)! > TALLEST;
}

export function heightOf({ rows }: Lane): number {
  return rows * ROW_HEIGHT + 2 * LANE_PADDING;
}

/** The top of each lane, and then the bottom of the last. */
export function laneTops(lanes: Lane[]): number[] {
  let top = HEADER_HEIGHT;
  return [top, ...lanes.map((lane) => (top += heightOf(lane)))];
}

export function rowTop(tops: number[], { lane, row }: { lane: number; row: number }): number {
  return tops[lane]! + LANE_PADDING + row * ROW_HEIGHT;
}

/** The row at height `y`. A lane's padding counts as its first or last row. */
export function rowAt(lanes: Lane[], tops: number[], y: number) {
  const lane = tops.findLastIndex((top) => top <= y);
  const row = Math.floor((y - rowTop(tops, { lane, row: 0 })) / ROW_HEIGHT);
  return { lane, row: Math.min(Math.max(row, 0), (lanes[lane]?.rows ?? 1) - 1) };
}

/** Where each task's lanes begin. */
export function firstLanesOfTasks({
  lanes,
  devices,
}: Pick<TimelineDocument, "lanes" | "devices">): number[] {
  const tasks = lanes.map(({ device }) => devices.find(({ name }) => name === device)?.task);
  return tasks.flatMap((task, lane) => (task === tasks[lane - 1] ? [] : [lane]));
}
