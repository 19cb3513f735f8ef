/** A card's named inputs and its outputs, and the edges between them. */
import type { GraphEdge, Port } from "../documents";
import { nodeOf } from "../selection";
import { append, type Drawing, type Item, type Subgraph, type DrawnEdge } from "./folding";
import type { Point } from "./geometry";

/** An input port as it is drawn. */
export interface Inlet extends Port {
  index: number;
  /** How far along the card's top edge it is, from 0 to 1. */
  at: number;
  /** It adds an item to a list, and may stay free. */
  spare: boolean;
}

/** How far along its cards' edges an edge begins and ends. Null where it meets no port. */
export type Ends = [from: number | null, to: number | null];

/** All that a layout with ports depends on, besides the structure. */
export interface Wiring {
  ends: Ends[];
  positions: [name: string, corner: Point][];
}

/** On one side of a card. The inspector lists the rest. */
export const MAX_PORTS = 8;
const LONGEST_LABEL = 10;
const LETTER_WIDTH = 7;
const AROUND_LABEL = 20;

export function spread(index: number, count: number): number {
  return (index + 0.5) / count;
}

/** An item of a list goes by its number. */
export function portLabel(name: string): string {
  const label = /\[(\d+)\]$/.exec(name)?.[1] ?? name;
  return label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
}

/** A constant that is tucked in beside the card stands in for its port. */
export function inletsOf({ name, ports = [], grows }: Item, items: Item[]): Inlet[] {
  const tucked = new Set(items.flatMap((item) => (item.beside === name ? item.name : [])));
  return [...ports, ...(grows ? [{ name: "+", tensor: null }] : [])]
    .map((port, index) => ({ ...port, index, spare: index === ports.length }))
    .filter(({ tensor }) => tensor === null || !tucked.has(nodeOf(tensor)))
    .slice(0, MAX_PORTS)
    .map((inlet, place, { length }) => ({ ...inlet, at: spread(place, length) }));
}

export function roomForPorts(item: Item, items: Item[]): number {
  const letters = inletsOf(item, items).map(({ name }) => portLabel(name).length);
  return letters.length * (Math.max(0, ...letters) * LETTER_WIDTH + AROUND_LABEL);
}

/** A document has one edge for each tensor that a node reads. Here `x + x` gets two. */
export function edgesByPort({ nodes, edges }: Subgraph): DrawnEdge[] {
  const between = new Map<string, GraphEdge[]>();
  for (const edge of edges) {
    if (edge.shape !== null) append(between, `${edge.source}\n${edge.target}`, edge);
  }
  const wires = nodes.flatMap(({ name, ports = [] }) => {
    const read = new Map<string, GraphEdge | undefined>();
    return ports.flatMap(({ tensor }, port) => {
      if (tensor === null) return [];
      const again = read.has(tensor);
      if (!again) read.set(tensor, between.get(`${nodeOf(tensor)}\n${name}`)?.shift());
      const edge = read.get(tensor);
      const output = Number(/:(\d+)$/.exec(tensor)?.[1] ?? 0);
      return edge ? { ...edge, output, port, again, copies: edge.copies && !again } : [];
    });
  });
  return [...wires, ...[...between.values()].flat(), ...edges.filter(({ shape }) => !shape)];
}

export function wiringOf({ nodes, edges }: Drawing): Wiring {
  const items = new Map(nodes.map((item) => [item.name, item]));
  const inlets = new Map(nodes.map((item) => [item.name, inletsOf(item, nodes)]));
  const ends = edges.map(({ source, target, output = MAX_PORTS, port }): Ends => {
    const outputs = Math.min(items.get(source)!.outputs.length, MAX_PORTS);
    const inlet = inlets.get(target)!.find(({ index }) => index === port);
    return [output < outputs ? spread(output, outputs) : null, inlet?.at ?? null];
  });
  const positions = nodes.flatMap((item): Wiring["positions"] => {
    const corner = item.open ? null : cornerOf(item);
    return corner ? [[item.name, corner]] : [];
  });
  return { ends, positions };
}

/** Where a card was put. A folded scope lies at the top left of its nodes. */
export function cornerOf(item: Item): Point | null {
  const corners = (item.members ?? [item]).flatMap(({ position }) => (position ? [position] : []));
  if (corners.length === 0) return null;
  return { x: Math.min(...corners.map(([x]) => x)), y: Math.min(...corners.map(([, y]) => y)) };
}
