/**
 * Where nodes and edges go.
 *
 * A layout depends only on a graph's structure, so moving a node to another device moves nothing
 * on the canvas. Small graphs get dagre's layout. Its time grows faster than the square of the
 * graph's size, so larger ones get a plain layering in linear time.
 */
import { Graph, layout as runDagre } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

export interface Structure {
  /** In topological order. */
  nodes: { name: string; op: string }[];
  edges: { source: string; target: string }[];
}

export type Direction = "right" | "down";

export interface Layout {
  direction: Direction;
  width: number;
  height: number;
  boxes: Map<string, Box>;
  /** One for each edge, in the structure's order. */
  routes: { points: Point[]; label: Point }[];
}

const DAGRE_LIMIT = 250; // nodes and edges together
const USUAL_CANVAS = { width: 620, height: 380 };
const READABLE_ZOOM = 0.85;
const LONGEST_NAME = 22;

export function layOut(structure: Structure): Layout {
  const size = structure.nodes.length + structure.edges.length;
  if (size === 0 || size > DAGRE_LIMIT) return inLayers(structure);
  const zoom = ({ width, height }: Layout) =>
    Math.min(USUAL_CANVAS.width / width, USUAL_CANVAS.height / height);
  const across = withDagre(structure, "right");
  if (zoom(across) >= READABLE_ZOOM) return across;
  const down = withDagre(structure, "down");
  return zoom(down) > zoom(across) ? down : across;
}

/** A long name keeps its end, which is what tells it from the others in its scope. */
export function shortName(name: string): string {
  return name.length > LONGEST_NAME ? `…${name.slice(1 - LONGEST_NAME)}` : name;
}

/** A card has two lines when the graph flows right, and one when it flows down. */
function cardSize({ name, op }: Structure["nodes"][number], direction: Direction) {
  const [title, subtitle] = [shortName(name).length * 8.5, op.length * 7 + 50];
  return direction === "right"
    ? { width: Math.ceil(Math.max(title, subtitle)) + 26, height: 46 }
    : { width: Math.ceil(title + subtitle) + 34, height: 30 };
}

function withDagre({ nodes, edges }: Structure, direction: Direction): Layout {
  const across = direction === "right";
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: across ? "LR" : "TB", nodesep: 26, edgesep: 18, ranksep: 18 });
  // Dagre keeps nodes in plain objects, where a name such as "constructor" is not safe.
  const ids = new Map(nodes.map(({ name }, index) => [name, `n${index}`]));
  const cards = nodes.map((node) => ({ ...cardSize(node, direction), x: 0, y: 0 }));
  cards.forEach((card, index) => graph.setNode(`n${index}`, card));
  const wires = edges.map(({ source, target }, index) => {
    const wire = { width: 64, height: 16, labelpos: "c", x: 0, y: 0, points: [] as Point[] };
    graph.setEdge(ids.get(source)!, ids.get(target)!, wire, `e${index}`);
    return wire;
  });
  runDagre(graph);

  const boxes = new Map(
    cards.map(({ x, y, width, height }, index) => [
      nodes[index]!.name,
      { x: x - width / 2, y: y - height / 2, width, height },
    ]),
  );
  const routes = wires.map(({ x, y, points }, index) => {
    const { source, target } = edges[index]!;
    const bends = points.slice(1, -1);
    const from = port(boxes.get(source)!, bends[0]!, direction, "out");
    const to = port(boxes.get(target)!, bends.at(-1)!, direction, "in");
    return { points: [from, ...bends, to], label: { x, y } };
  });
  const { width, height } = graph.graph() as { width: number; height: number };
  return { direction, width, height, boxes, routes };
}

/** The point on a box's incoming or outgoing side that is nearest to `towards`. */
function port(box: Box, towards: Point, direction: Direction, side: "in" | "out"): Point {
  const along = (value: number, start: number, length: number) =>
    Math.min(Math.max(value, start + 12), start + length - 12);
  return direction === "right"
    ? { x: box.x + (side === "out" ? box.width : 0), y: along(towards.y, box.y, box.height) }
    : { x: along(towards.x, box.x, box.width), y: box.y + (side === "out" ? box.height : 0) };
}

/** Each node's column: one past its deepest input, with sources pulled up to their first use. */
function columnsOf({ nodes, edges }: Structure): Map<string, number> {
  const inputs = new Map(nodes.map(({ name }) => [name, [] as string[]]));
  for (const { source, target } of edges) inputs.get(target)!.push(source);
  const column = new Map<string, number>();
  for (const [name, sources] of inputs) {
    column.set(
      name,
      sources.reduce((most, from) => Math.max(most, (column.get(from) ?? 0) + 1), 0),
    );
  }
  const firstUse = new Map<string, number>();
  for (const { source, target } of edges) {
    firstUse.set(source, Math.min(firstUse.get(source) ?? Infinity, column.get(target)!));
  }
  for (const [name, use] of firstUse) {
    if (inputs.get(name)!.length === 0) column.set(name, use - 1);
  }
  return column;
}

function inLayers(structure: Structure): Layout {
  const [gapAcross, rowHeight] = [84, 66];
  const columnOf = columnsOf(structure);
  const columns: Structure["nodes"][] = [];
  for (const node of structure.nodes) (columns[columnOf.get(node.name)!] ??= []).push(node);

  const boxes = new Map<string, Box>();
  let [left, height] = [0, 0];
  for (const column of columns.filter(Boolean)) {
    let width = 0;
    column.forEach((node, row) => {
      const size = cardSize(node, "right");
      boxes.set(node.name, { x: left, y: row * rowHeight, ...size });
      width = Math.max(width, size.width);
    });
    left += width + gapAcross;
    height = Math.max(height, column.length * rowHeight);
  }
  const routes = structure.edges.map(({ source, target }) => {
    const [a, b] = [boxes.get(source)!, boxes.get(target)!];
    const from = { x: a.x + a.width, y: a.y + a.height / 2 };
    const to = { x: b.x, y: b.y + b.height / 2 };
    return { points: [from, to], label: { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 } };
  });
  return { direction: "right", width: Math.max(left - gapAcross, 0), height, boxes, routes };
}

/** An SVG path through the points, which passes each of them in the direction of the flow. */
export function curveThrough(points: Point[], direction: Direction): string {
  const parts = points.map((to, index) => {
    const from = points[index - 1];
    if (!from) return `M${to.x},${to.y}`;
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    return direction === "right"
      ? `C${x},${from.y} ${x},${to.y} ${to.x},${to.y}`
      : `C${from.x},${y} ${to.x},${y} ${to.x},${to.y}`;
  });
  return parts.join("");
}
