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
  /** In topological order, with the widths of their texts. A literal has no subtitle. */
  nodes: { name: string; title: number; subtitle: number | null }[];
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

/** A card has two lines when the graph flows right, and one when it flows down. */
function cardSize({ title, subtitle }: Structure["nodes"][number], direction: Direction) {
  if (subtitle === null) return { width: Math.max(title + 10, 30), height: 22 };
  return direction === "right"
    ? { width: Math.max(title, subtitle) + 26, height: 46 }
    : { width: title + subtitle + 34, height: 30 };
}

function withDagre({ nodes, edges }: Structure, direction: Direction): Layout {
  const across = direction === "right";
  const graph = new Graph({ multigraph: true });
  graph.setGraph({
    rankdir: across ? "LR" : "TB",
    nodesep: 22,
    edgesep: 18,
    ranksep: across ? 14 : 20,
  });
  // Dagre keeps nodes in plain objects, where a name such as "constructor" is not safe.
  const ids = new Map(nodes.map(({ name }, index) => [name, `n${index}`]));
  const cards = nodes.map((node) => ({ ...cardSize(node, direction), x: 0, y: 0 }));
  cards.forEach((card, index) => graph.setNode(`n${index}`, card));
  const wires = edges.map(({ source, target }, index) => {
    const wire = { width: 60, height: 16, labelpos: "c", points: [] as Point[] };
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
  const routes = wires.map(({ points }, index) => {
    const { source, target } = edges[index]!;
    // Dagre gives a point at each row of cards and in each gap. Only the rows are in the way.
    const bends = points.slice(1, -1).filter((_, at) => at % 2 === 1);
    return route(boxes.get(source)!, bends, boxes.get(target)!, direction);
  });
  const { width, height } = graph.graph() as { width: number; height: number };
  return { direction, width, height, boxes, routes };
}

function route(source: Box, bends: Point[], target: Box, direction: Direction) {
  const from = port(source, bends[0] ?? centreOf(target), direction, "out");
  const to = port(target, bends.at(-1) ?? centreOf(source), direction, "in");
  const halfway = { x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 };
  return { points: [from, ...bends, to], label: bends[bends.length >> 1] ?? halfway };
}

export function centreOf({ x, y, width, height }: Box): Point {
  return { x: x + width / 2, y: y + height / 2 };
}

/** A point on a box's incoming or outgoing side, leaning `towards` so that edges fan out. */
function port(box: Box, towards: Point, direction: Direction, side: "in" | "out"): Point {
  const lean = (to: number, start: number, length: number) =>
    start + length / 2 + 0.38 * length * Math.tanh((to - start - length / 2) / length);
  return direction === "right"
    ? { x: box.x + (side === "out" ? box.width : 0), y: lean(towards.y, box.y, box.height) }
    : { x: lean(towards.x, box.x, box.width), y: box.y + (side === "out" ? box.height : 0) };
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
  const routes = structure.edges.map(({ source, target }) =>
    route(boxes.get(source)!, [], boxes.get(target)!, "right"),
  );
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
