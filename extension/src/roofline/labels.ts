/** Where a roof's label goes: it slides along its line, away from the dots. */
import type { Point } from "../graph/geometry";

export interface Dot extends Point {
  radius: number;
}

export interface Line {
  start: Point;
  end: Point;
  /** How far under the line its label's middle is. Negative for above. */
  below: number;
  /** The label ends at least this far back from the line's end. */
  least: number;
}

const LETTER_WIDTH = 6.5;
const HALF_HEIGHT = 7;
const STRIDE = 4;

/** How far back from the line's end the text ends: the nearest place under the fewest dots. */
export function labelSetback(text: string, line: Line, dots: Dot[]): number {
  const { start, end, below, least } = line;
  const length = Math.hypot(end.x - start.x, end.y - start.y);
  const [cos, sin] = [(end.x - start.x) / length, (end.y - start.y) / length];
  const width = text.length * LETTER_WIDTH;
  const inTheWay = dots.flatMap(({ x, y, radius }) => {
    const back = (end.x - x) * cos + (end.y - y) * sin;
    const down = (y - end.y) * cos - (x - end.x) * sin;
    return Math.abs(down - below) < HALF_HEIGHT + radius ? { back, radius } : [];
  });
  const covering = (setback: number) =>
    inTheWay.filter(
      ({ back, radius }) => back + radius > setback && back - radius < setback + width,
    ).length;
  let best = least;
  for (let setback = least; setback + width <= length; setback += STRIDE)
    if (covering(setback) < covering(best)) best = setback;
  return best;
}
