/**
 * Where cards, frames and edges go.
 *
 * A layout depends only on a drawing's structure. What is in a frame is arranged on its own, and
 * the frame then takes its place, as one large box, among its own neighbours.
 */
import { arrange, type Arrangement, type Link, type Manner } from "./arrange";
import { append } from "./folding";
import { type Box, type Direction, type Point, route, type Size } from "./geometry";

export interface Part {
  name: string;
  /** The widths of its texts. A pill has no subtitle. */
  title: number;
  subtitle: number | null;
  /** As in `Item`. */
  parent?: string;
  open?: boolean;
  beside?: string;
  /** What its ports need, in a graph that is drawn with them. */
  portsWidth?: number;
}

export interface Structure {
  /** A frame comes before what is in it. */
  nodes: Part[];
  edges: { source: string; target: string }[];
}

export interface Route {
  points: Point[];
  label: Point;
  /** For an edge so short that its label would hide it: -1 puts that on its left, and 1 right. */
  labelSide?: number;
  /** A "loose" edge goes under whatever is in its way. A "tucked" one is a stub. */
  style?: "loose" | "tucked";
}

export interface Layout extends Box {
  /** Its cards are where the user put them. */
  byHand?: boolean;
  direction: Direction;
  boxes: Map<string, Box>;
  /** One for each edge, in the structure's order. */
  routes: Route[];
}

/** The contents of one frame, or of the whole canvas. */
interface Level {
  parts: Part[];
  links: Link[];
  arranged?: Arrangement;
  origin?: Point;
}

const MAX_IN_A_ROW = 30; // a drawing with more cards never fits when it flows right
const USUAL_CANVAS = { width: 620, height: 380 };
const READABLE_ZOOM = 0.85;
export const FRAME = { padding: 14, header: 40 };
export const PILL_GAP = 9;

/** With `scoped`, it always flows down, so that opening a scope does not turn the drawing. */
export function layOut(structure: Structure, scoped = false): Layout {
  if (scoped || structure.nodes.length > MAX_IN_A_ROW)
    return compose(structure, "down", { roomy: scoped });
  const zoom = ({ width, height }: Layout) =>
    Math.min(USUAL_CANVAS.width / width, USUAL_CANVAS.height / height);
  const across = compose(structure, "right");
  if (zoom(across) >= READABLE_ZOOM) return across;
  const down = compose(structure, "down");
  return zoom(down) > zoom(across) ? down : across;
}

export function compose(
  { nodes, edges }: Structure,
  direction: Direction,
  manner: Manner = {},
): Layout {
  const levels = new Map<string, Level>([["", { parts: [], links: [] }]]);
  const pills = new Map<string, Part[]>();
  const paths = new Map<string, { level: Level; index: number }[]>([["", []]]);
  for (const part of nodes) {
    if (part.beside !== undefined) {
      append(pills, part.beside, part);
      continue;
    }
    const level = levels.get(part.parent ?? "")!;
    const index = level.parts.push(part) - 1;
    paths.set(part.name, [...paths.get(part.parent ?? "")!, { level, index }]);
    if (part.open) levels.set(part.name, { parts: [], links: [] });
  }

  // An edge is a link in the innermost level that holds both of its ends.
  const lifted = new Map<string, number>();
  const homes = edges.map(({ source, target }) => {
    const [from, to] = [paths.get(source), paths.get(target)!];
    const depth = from?.findIndex(({ index }, at) => index !== to[at]!.index) ?? -1;
    if (!from || depth < 0) return null; // a pill's, or one that a node has to itself
    const { level, index } = from[depth]!;
    const add = () => level.links.push([index, to[depth]!.index]) - 1;
    if (from.length === depth + 1 && to.length === depth + 1) return { level, link: add() };
    const key = `${level.parts[index]!.name}\n${to[depth]!.index}`;
    if (!lifted.has(key)) lifted.set(key, add());
    return { level, link: lifted.get(key)!, throughFrame: true };
  });

  const ownSize = (part: Part) =>
    part.open ? frameSize(part, levels.get(part.name)!.arranged!) : cardSize(part, direction);
  const group = (part: Part) => withPills(ownSize(part), pills.get(part.name) ?? [], direction);
  for (const level of [...levels.values()].reverse()) {
    const sizes = level.parts.map((part) => group(part).size);
    level.arranged = arrange(sizes, level.links, direction, manner);
  }

  const boxes = new Map<string, Box>();
  for (const [name, level] of levels) {
    const frame = boxes.get(name);
    const origin = (level.origin = frame
      ? { x: frame.x + (frame.width - level.arranged!.width) / 2, y: frame.y + FRAME.header }
      : { x: 0, y: 0 });
    level.parts.forEach((part, index) => {
      const corner = moved(level.arranged!.boxes[index]!, origin);
      const { card, beside } = group(part);
      boxes.set(part.name, moved(card, corner));
      beside.forEach((box, at) => boxes.set(pills.get(part.name)![at]!.name, moved(box, corner)));
    });
  }

  const routes = edges.map(({ source, target }, index): Route => {
    const [from, to, home] = [boxes.get(source)!, boxes.get(target)!, homes[index]];
    if (!paths.has(source)) return stub(from, to, direction);
    const bends = home?.level.arranged!.bends[home.link];
    const way = route(
      from,
      bends?.map((at) => moved(at, home!.level.origin!)) ?? detour(from, to, direction),
      to,
      direction,
    );
    return bends && !home.throughFrame ? way : { ...way, style: "loose" };
  });
  const { width, height } = levels.get("")!.arranged!;
  return { direction, x: 0, y: 0, width, height, boxes, routes };
}

function moved<Shape extends Point>(shape: Shape, by: Point): Shape {
  return { ...shape, x: shape.x + by.x, y: shape.y + by.y };
}

/** A card has two lines when the graph flows right, and one when it flows down. */
export function cardSize({ title, subtitle, portsWidth }: Part, direction: Direction): Size {
  if (subtitle === null) return { width: Math.max(title + 10, 30), height: 22 };
  if (portsWidth !== undefined)
    return { width: Math.max(title + subtitle + 34, portsWidth), height: 38 };
  return direction === "right"
    ? { width: Math.max(title, subtitle) + 26, height: 46 }
    : { width: title + subtitle + 34, height: 30 };
}

function frameSize(part: Part, inside: Size): Size {
  return {
    width: Math.max(inside.width + 2 * FRAME.padding, cardSize(part, "down").width),
    height: FRAME.header + inside.height + FRAME.padding,
  };
}

/** A card with its constants in a row, out of the flow's way: to its left, or under it. */
export function withPills(card: Size, pills: Part[], direction: Direction) {
  let x = 0;
  const beside = pills.map((pill): Box => {
    const size = cardSize(pill, direction);
    const y = direction === "down" ? (card.height - size.height) / 2 : card.height + PILL_GAP;
    const box = { ...size, x, y };
    x += size.width + PILL_GAP;
    return box;
  });
  const bottom = beside.reduce((most, box) => Math.max(most, box.y + box.height), card.height);
  const left = direction === "down" ? x : 0;
  const size = { width: Math.max(left + card.width, x - PILL_GAP), height: bottom };
  return { size, card: { ...card, x: left, y: 0 }, beside };
}

/** An edge between cards in one column bows out, or it would hide behind those between them. */
function detour(from: Box, to: Box, direction: Direction): Point[] {
  const inColumn = from.x < to.x + to.width && to.x < from.x + from.width;
  if (direction !== "down" || !inColumn) return [];
  const x = Math.max(from.x + from.width, to.x + to.width) + 2 * FRAME.padding;
  const [top, bottom] = [from.y + from.height + FRAME.header, to.y - FRAME.header];
  return top < bottom
    ? [
        { x, y: top },
        { x, y: bottom },
      ]
    : [];
}

export function stub(pill: Box, card: Box, direction: Direction): Route {
  const [x, y] = [pill.x + pill.width / 2, pill.y + pill.height / 2];
  const to =
    direction === "down"
      ? { x: card.x, y }
      : { x: Math.min(x, card.x + card.width - PILL_GAP), y: card.y + card.height };
  return { points: [{ x, y }, to], label: to, style: "tucked" };
}
