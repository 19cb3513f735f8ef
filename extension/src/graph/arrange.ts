/**
 * Placing boxes so that the links between them point one way.
 *
 * Few boxes get dagre's layout. Its time grows faster than the square of their number, so many
 * get a plain layering, whose time is little more than linear.
 */
import { Graph, layout as runDagre } from "@dagrejs/dagre";

import type { Box, Direction, Point, Size } from "./geometry";

/** From one box to another, by their indices. */
export type Link = [from: number, to: number];

export interface Manner {
  /** For scopes, which have many edges: each edge's label gets a place of its own. */
  roomy?: boolean;
  /** The order in which boxes that lie side by side and feed one box should follow their links. */
  inputs?: "forwards" | "backwards";
}

export interface Arrangement extends Size {
  boxes: Box[];
  /** For each link, its way past the boxes between its ends. Null if no way was found for it. */
  bends: (Point[] | null)[];
}

const DAGRE_LIMIT = 420; // boxes, and a stand-in wherever a link passes or enters a rank
const MAX_REMEMBERED = 200;
const LONGEST_RANK = 200; // a longer one wraps, as text does
const GAP_IN_RANK = 22;
const GAP_BETWEEN_RANKS = { right: 84, down: 50 };

/** Opening a scope rearranges only the scopes around it. The others' arrangements are here. */
const remembered = new Map<string, Arrangement>();

export function arrange(
  sizes: Size[],
  links: Link[],
  direction: Direction,
  manner: Manner,
): Arrangement {
  const ranks = ranksOf(sizes.length, links);
  const work = links.reduce((sum, [a, b]) => sum + Math.abs(ranks[b]! - ranks[a]!), sizes.length);
  if (work === 0 || work > DAGRE_LIMIT) return inLayers(sizes, links, ranks, direction);
  const key = JSON.stringify([sizes, links, direction, manner]);
  if (remembered.size > MAX_REMEMBERED) remembered.clear();
  if (!remembered.has(key)) remembered.set(key, withDagre(sizes, links, ranks, direction, manner));
  return remembered.get(key)!;
}

/**
 * Each box's rank: one past its deepest input, with sources pulled up to their first use.
 * Loops, and scopes that read from each other, make cycles. One is cut at its earliest box.
 */
function ranksOf(count: number, links: Link[]): number[] {
  const readers = Array.from({ length: count }, (): number[] => []);
  const waiting = new Array<number>(count).fill(0);
  for (const [from, to] of links) {
    readers[from]!.push(to);
    waiting[to]!++;
  }
  const sources = [...waiting.keys()].filter((box) => waiting[box] === 0);
  const ranks = new Array<number>(count).fill(0);
  const done = new Set<number>();
  const ready = [...sources];
  for (let earliest = 0; done.size < count;) {
    while (done.has(earliest)) earliest++;
    const box = ready.pop() ?? earliest;
    done.add(box);
    for (const reader of readers[box]!) {
      if (done.has(reader)) continue;
      ranks[reader] = Math.max(ranks[reader]!, ranks[box]! + 1);
      if (--waiting[reader]! === 0) ready.push(reader);
    }
  }
  for (const box of sources) {
    const firstUse = readers[box]!.reduce((least, to) => Math.min(least, ranks[to]!), Infinity);
    if (firstUse < Infinity) ranks[box] = firstUse - 1;
  }
  return ranks;
}

function withDagre(
  sizes: Size[],
  links: Link[],
  ranks: number[],
  direction: Direction,
  { roomy, inputs }: Manner,
) {
  const across = direction === "right";
  const graph = new Graph({ multigraph: true });
  graph.setGraph({
    rankdir: across ? "LR" : "TB",
    nodesep: GAP_IN_RANK,
    edgesep: 18,
    ranksep: roomy ? 40 : across ? 14 : inputs ? 25 : 20, // ports stand in the gap
  });
  const cards = sizes.map((size) => ({ ...size, x: 0, y: 0 }));
  cards.forEach((card, index) => graph.setNode(`n${index}`, card));
  const wires = links.map(([from, to], index) => {
    const wire = { width: 60, height: 16, labelpos: "c", points: [] as Point[] };
    const backwards = ranks[from]! > ranks[to]!;
    graph.setEdge(`n${backwards ? to : from}`, `n${backwards ? from : to}`, wire, `e${index}`);
    return { wire, backwards };
  });
  const pairs = inputs ? neighbours(inputs === "forwards" ? links : links.toReversed()) : [];
  const constraints = pairs.map(([left, right]) => ({ left: `n${left}`, right: `n${right}` }));
  runDagre(graph, { constraints });

  const boxes = cards.map(({ x, y, width, height }) => ({
    x: x - width / 2,
    y: y - height / 2,
    width,
    height,
  }));
  const bends = wires.map(({ wire, backwards }) => {
    // Dagre gives a point at each row of cards and in each gap. Only the rows are in the way.
    const rows = wire.points.slice(1, -1).filter((_, at) => roomy || at % 2 === 1);
    return backwards ? rows.reverse() : rows;
  });
  const { width, height } = graph.graph() as Size;
  return { width, height, boxes, bends };
}

/** Boxes whose links to one box follow each other. Dagre cannot take pairs that make a cycle. */
function neighbours(links: Link[]): Link[] {
  const pairs: Link[] = [];
  links.forEach(([left, reader], index) => {
    const [right, next] = links[index + 1] ?? [];
    if (right === undefined || next !== reader) return;
    const beyond = new Set([right]);
    for (const box of beyond) for (const [a, b] of pairs) if (a === box) beyond.add(b);
    if (!beyond.has(left)) pairs.push([left, right]);
  });
  return pairs;
}

/** Rank by rank, each box as near as there is room to the middle of its inputs. */
function inLayers(sizes: Size[], links: Link[], ranks: number[], direction: Direction) {
  const [along, across, length, breadth] =
    direction === "down"
      ? (["y", "x", "height", "width"] as const)
      : (["x", "y", "width", "height"] as const);
  const boxes = sizes.map((size) => ({ ...size, x: 0, y: 0 }));
  const inputs = sizes.map((): number[] => []);
  for (const [from, to] of links) if (ranks[from]! < ranks[to]!) inputs[to]!.push(from);
  const byRank: number[][] = [];
  ranks.forEach((rank, box) => (byRank[rank] ??= []).push(box));
  const lines = byRank.filter(Boolean).flatMap(wrapped);

  const middleOf = (box: number) => boxes[box]![across] + boxes[box]![breadth] / 2;
  const lineOf: number[] = [];
  let position = 0;
  lines.forEach((line, number) => {
    const wishes = line.map((box) => {
      const near = inputs[box]!.filter((input) => lineOf[input] === number - 1);
      const pulls = near.length > 0 ? near : inputs[box]!;
      const sum = pulls.reduce((total, input) => total + middleOf(input), 0);
      return { box, middle: pulls.length > 0 ? sum / pulls.length : Number.MAX_VALUE };
    });
    wishes.sort((a, b) => a.middle - b.middle);
    let [free, thickest, pushed, pulled] = [-Infinity, 0, 0, 0];
    for (const { box, middle } of wishes) {
      const placed = boxes[box]!;
      const wish = middle === Number.MAX_VALUE ? undefined : middle - placed[breadth] / 2;
      placed[across] = Math.max(wish ?? (free === -Infinity ? 0 : free), free);
      placed[along] = position;
      if (wish !== undefined) [pushed, pulled] = [pushed + placed[across] - wish, pulled + 1];
      free = placed[across] + placed[breadth] + GAP_IN_RANK;
      thickest = Math.max(thickest, placed[length]);
      lineOf[box] = number;
    }
    // Packing pushes only one way, so a short line is slid back under its inputs.
    if (line.length <= 12) for (const box of line) boxes[box]![across] -= pushed / (pulled || 1);
    position += thickest + GAP_BETWEEN_RANKS[direction];
  });

  const start = boxes.reduce((least, box) => Math.min(least, box[across]), Infinity);
  for (const box of boxes) box[across] -= start;
  return {
    width: boxes.reduce((most, box) => Math.max(most, box.x + box.width), 0),
    height: boxes.reduce((most, box) => Math.max(most, box.y + box.height), 0),
    boxes,
    bends: links.map(([from, to]) => (lineOf[to] === lineOf[from]! + 1 ? [] : null)),
  };
}

function wrapped(rank: number[]): number[][] {
  const perLine = rank.length > LONGEST_RANK ? Math.ceil(Math.sqrt(rank.length)) : rank.length;
  return Array.from({ length: Math.ceil(rank.length / perLine) }, (_, line) =>
    rank.slice(line * perLine, (line + 1) * perLine),
  );
}
