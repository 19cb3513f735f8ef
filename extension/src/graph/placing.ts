/**
 * The layout of a graph whose cards have ports. It always flows down.
 *
 * Cards that were given a position keep it, and any others find room near their neighbours. If
 * none has one, the ordinary layout places them all.
 */
import { around, type Box, centreOf, grown, overlaps, type Point, type Size } from "./geometry";
import {
  cardSize,
  compose,
  FRAME,
  type Layout,
  type Route,
  type Structure,
  stub,
  withPills,
} from "./layout";
import type { Ends } from "./ports";

/** Cards' top left corners, by name. */
export type Positions = ReadonlyMap<string, Point>;

export const ROW_GAP = 46;
const CLEARANCE = 16;
const HALF_A_ROW = 19; // an edge passes a row of cards straight down, or it would cut their corners
const INLET_HEIGHT = 8; // how far a port stands above its card

/** While some are `dragged`, cards may lie on each other. */
export function layOutWired(
  structure: Structure,
  ends: Ends[],
  positions: Positions,
  dragged = false,
): Layout {
  const byHand = structure.nodes.some(({ name }) => positions.has(name));
  return byHand
    ? wired(structure, ends, placed(structure, positions, dragged))
    : untangled(structure, ends);
}

/** With edges from port to port. They take the way that an `automatic` layout found for them. */
function wired(
  structure: Structure,
  ends: Ends[],
  boxes: Map<string, Box>,
  automatic?: Layout,
): Layout {
  const cards = structure.nodes.filter(({ open }) => !open).map(({ name }) => boxes.get(name)!);
  const tucked = new Set(structure.nodes.flatMap(({ name, beside }) => (beside ? name : [])));
  const [seen, fanningOut] = [new Set<string>(), new Set<string>()];
  for (const { source } of structure.edges) (seen.has(source) ? fanningOut : seen).add(source);

  const routes = structure.edges.map(({ source, target }, index): Route => {
    const [from, to] = [boxes.get(source)!, boxes.get(target)!];
    if (tucked.has(source)) return stub(from, to, "down");
    const [out, into] = ends[index]!;
    const start = { x: from.x + from.width * (out ?? 0.7), y: from.y + from.height };
    const end = { x: to.x + to.width * (into ?? 0.9), y: to.y - (into ? INLET_HEIGHT : 0) };
    const found = automatic?.routes[index];
    const bends =
      found && !found.style
        ? found.points.slice(1, -1).flatMap(({ x, y }) => [
            { x, y: y - HALF_A_ROW },
            { x, y: y + HALF_A_ROW },
          ])
        : passing(start, end, cards);
    const points = [start, ...bends, end];
    const [before, after] = [points[(points.length - 1) >> 1]!, points[points.length >> 1]!];
    const label = { x: (before.x + after.x) / 2, y: (before.y + after.y) / 2 };
    const isShort = Math.abs(end.x - start.x) < ROW_GAP && end.y - start.y < 1.5 * ROW_GAP;
    if (!isShort) return { points, label };
    // Away from its neighbours: the source's other edges, or else the target's other inputs.
    const outwards = fanningOut.has(source) ? 0 : Math.sign((into ?? 0.5) - 0.5);
    return { points, label, labelSide: outwards || (end.x - start.x < -1 ? -1 : 1) };
  });
  if (boxes.size === 0) return automatic!;
  const bends = routes.flatMap(({ points }) =>
    points.map((at) => ({ ...at, width: 0, height: 0 })),
  );
  const extent = grown(around([...boxes.values(), ...bends]), INLET_HEIGHT / 2);
  return { ...extent, direction: "down", boxes, routes, byHand: !automatic };
}

/** The ordinary layout knows little of ports. A mirror image may cross fewer edges at them. */
function untangled(structure: Structure, ends: Ends[]): Layout {
  const withPorts = (layout: Layout) => wired(structure, ends, layout.boxes, layout);
  const plain = withPorts(compose(structure, "down", { inputs: "forwards" }));
  const tangles = crossings(plain);
  if (tangles === 0) return plain;
  const backwards = compose(structure, "down", { inputs: "backwards" });
  const turned = withPorts(mirrored(structure, backwards));
  return crossings(turned) < tangles ? turned : plain;
}

export function crossings({ routes }: Layout): number {
  const lines = routes.flatMap(({ points }) =>
    points.slice(1).map((to, at): [Point, Point] => [points[at]!, to]),
  );
  const side = ([a, b]: Point[], { x, y }: Point) =>
    Math.sign((b!.x - a!.x) * (y - a!.y) - (b!.y - a!.y) * (x - a!.x));
  const splits = (line: Point[], [a, b]: Point[]) => side(line, a!) * side(line, b!) < 0;
  const crossed = (line: Point[], at: number) =>
    lines.slice(at).filter((other) => splits(line, other) && splits(other, line)).length;
  return lines.reduce((sum, line, at) => sum + crossed(line, at), 0);
}

function mirrored(structure: Structure, layout: Layout): Layout {
  // A card and the constants to its left change sides as one.
  const boxes = new Map<string, Box>();
  for (const { name, beside } of structure.nodes) {
    const host = beside ?? name;
    const together = structure.nodes.filter((part) => (part.beside ?? part.name) === host);
    const { x, width } = around(together.map((part) => layout.boxes.get(part.name)!));
    const box = layout.boxes.get(name)!;
    boxes.set(name, { ...box, x: box.x + layout.width - 2 * x - width });
  }
  const routes = layout.routes.map((route) => ({
    ...route,
    points: route.points.map(({ x, y }) => ({ x: layout.width - x, y })),
  }));
  return { ...layout, boxes, routes };
}

/** A card grows with its name and its constants, and a frame with its cards. */
function placed(structure: Structure, positions: Positions, dragged: boolean): Map<string, Box> {
  const { nodes, edges } = structure;
  const boxes = new Map<string, Box>();
  const cards = nodes.filter(({ open, beside }) => !open && beside === undefined);
  const known = (names: string[]) => names.flatMap((name) => boxes.get(name) ?? []);
  const pinned = cards.filter(({ name }) => positions.has(name));
  for (const part of [...pinned, ...cards.filter(({ name }) => !positions.has(name))]) {
    const pills = nodes.filter(({ beside }) => beside === part.name);
    const { size, card, beside } = withPills(cardSize(part, "down"), pills, "down");
    const given = positions.get(part.name);
    const inputs = edges.flatMap(({ source, target }) => (target === part.name ? source : []));
    const readers = edges.flatMap(({ source, target }) => (source === part.name ? target : []));
    const corner = given
      ? { x: given.x - card.x, y: given.y }
      : roomNear(known(inputs), known(readers), size, [...boxes.values()]);
    const put = (name: string, box: Box) =>
      boxes.set(name, { ...box, x: box.x + corner.x, y: box.y + corner.y });
    put(part.name, card);
    pills.forEach(({ name }, at) => put(name, beside[at]!));
  }

  // From the inside out. Each card and frame has the names of all that moves with it.
  const carried = new Map(cards.map(({ name }) => [name, [name]]));
  for (const { name, beside } of nodes) if (beside !== undefined) carried.get(beside)!.push(name);
  const settle = (frame: string) => {
    const inside = nodes.filter(({ parent = "", beside }) => parent === frame && !beside);
    const groups = inside.map(({ name }) => carried.get(name)!);
    if (!dragged) giveWay(groups, boxes);
    return groups.flat();
  };
  for (const part of nodes.filter(({ open }) => open).reverse()) {
    const inside = settle(part.name);
    const { x, y, width, height } = grown(around(known(inside)), FRAME.padding);
    const header = FRAME.header - FRAME.padding;
    const least = cardSize(part, "down").width;
    boxes.set(part.name, {
      x,
      y: y - header,
      width: Math.max(width, least),
      height: height + header,
    });
    carried.set(part.name, [part.name, ...inside]);
  }
  settle("");
  return boxes;
}

/** A group of boxes that another covers moves to the right. The first of a group is its main one. */
function giveWay(groups: string[][], boxes: Map<string, Box>) {
  const taken: Box[] = [];
  for (const names of groups.toSorted(([a], [b]) => boxes.get(a!)!.x - boxes.get(b!)!.x)) {
    const wish = around(names.map((name) => boxes.get(name)!));
    const by = taken.some((box) => overlaps(wish, box)) ? roomAt(wish, taken).x - wish.x : 0;
    for (const name of names) boxes.set(name, { ...boxes.get(name)!, x: boxes.get(name)!.x + by });
    taken.push({ ...wish, x: wish.x + by });
  }
}

/** Under a card's inputs, or else over its readers, or else under everything. */
function roomNear(inputs: Box[], readers: Box[], size: Size, taken: Box[]): Point {
  const above = inputs.length === 0 && readers.length > 0;
  const near = around(above ? readers : inputs.length > 0 ? inputs : taken);
  const y = above ? near.y - ROW_GAP - size.height : near.y + near.height + ROW_GAP;
  return roomAt({ ...size, x: centreOf(near).x - size.width / 2, y }, taken);
}

/** Where `wish` is, or the first free place to its right. */
export function roomAt(wish: Box, taken: Box[]): Point {
  let { x } = wish;
  for (const box of [...taken].sort((a, b) => a.x - b.x)) {
    if (overlaps({ ...wish, x }, grown(box, CLEARANCE - 1))) x = box.x + box.width + CLEARANCE;
  }
  return { x, y: wish.y };
}

/** The bends that take an edge past the cards in its way, down the nearest free column. */
function passing(start: Point, end: Point, cards: Box[]): Point[] {
  const between = cards.filter(
    ({ y, height }) => y > start.y + CLEARANCE && y + height < end.y - CLEARANCE,
  );
  const blocks = (x: number, box: Box) =>
    x > box.x - CLEARANCE && x < box.x + box.width + CLEARANCE;
  const straightAt = (box: Box) =>
    start.x + ((end.x - start.x) * (centreOf(box).y - start.y)) / (end.y - start.y);
  if (!between.some((card) => blocks(straightAt(card), card))) return [];
  const span = around(between);
  const [x] = between
    .flatMap((card) => [card.x - CLEARANCE, card.x + card.width + CLEARANCE])
    .filter((side) => !between.some((card) => blocks(side, card)))
    .sort((a, b) => Math.abs(a - straightAt(span)) - Math.abs(b - straightAt(span)));
  return [span.y, span.y + span.height].map((y) => ({ x: x!, y }));
}
