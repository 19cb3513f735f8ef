/** Points, boxes, and the curves between boxes. */

export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

export interface Box extends Point, Size {}

export type Direction = "right" | "down";

const LEAST_DROP = 20; // an edge that drops less, or climbs, swings out to meet its ports squarely

export function centreOf({ x, y, width, height }: Box): Point {
  return { x: x + width / 2, y: y + height / 2 };
}

export function overlaps(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

export function contains(box: Box, point: Point): boolean {
  return overlaps({ ...point, width: 0, height: 0 }, box);
}

/** The smallest box around `boxes`, of which there is at least one. */
export function around(boxes: Box[]): Box {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  const bottom = Math.max(...boxes.map((box) => box.y + box.height));
  return { x, y, width: right - x, height: bottom - y };
}

export function grown({ x, y, width, height }: Box, by: number): Box {
  return { x: x - by, y: y - by, width: width + 2 * by, height: height + 2 * by };
}

export function route(source: Box, bends: Point[], target: Box, direction: Direction) {
  const from = port(source, bends[0] ?? centreOf(target), direction, "out");
  const to = port(target, bends.at(-1) ?? centreOf(source), direction, "in");
  const halfway = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
  return { points: [from, ...bends, to], label: bends[bends.length >> 1] ?? halfway };
}

/** A point on a box's incoming or outgoing side, leaning `towards` so that edges fan out. */
function port(box: Box, towards: Point, direction: Direction, side: "in" | "out"): Point {
  const lean = (to: number, start: number, length: number) =>
    start + length / 2 + 0.38 * length * Math.tanh((to - start - length / 2) / length);
  return direction === "right"
    ? { x: box.x + (side === "out" ? box.width : 0), y: lean(towards.y, box.y, box.height) }
    : { x: lean(towards.x, box.x, box.width), y: box.y + (side === "out" ? box.height : 0) };
}

/** An SVG path through the points, which passes each of them in the direction of the flow. */
export function curveThrough(points: Point[], direction: Direction): string {
  const parts = points.map((to, index) => {
    const from = points[index - 1];
    if (!from) return `M${to.x},${to.y}`;
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    if (direction === "down" && points.length === 2 && to.y < from.y + LEAST_DROP) {
      const reach = Math.min(Math.hypot(to.x - from.x, to.y - from.y) / 2, 4 * LEAST_DROP);
      return `C${from.x},${from.y + reach} ${to.x},${to.y - reach} ${to.x},${to.y}`;
    }
    return direction === "right"
      ? `C${x},${from.y} ${x},${to.y} ${to.x},${to.y}`
      : `C${from.x},${y} ${to.x},${y} ${to.x},${to.y}`;
  });
  return parts.join("");
}
