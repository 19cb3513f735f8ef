import type { Value } from "../documents";

/** A value's cells at a step, or its latest for null. Null if that step's are not kept. */
export function cellsAt({ cells, steps, frames }: Value, step: number | null): string[][] | null {
  if (step === null || step === steps.at(-1)) return cells;
  const index = steps.indexOf(step);
  const frame = index < 0 ? undefined : frames?.at(index - steps.length);
  return frame === undefined ? null : frame.split("\n").map((row) => row.split(" "));
}

/** The first step whose value held a NaN or an infinity, which a plot leaves out. */
export function firstGap({ steps, series }: Pick<Value, "steps" | "series">): number | undefined {
  return steps.find((_, index) => series.some(({ points }) => points[index] === null));
}
