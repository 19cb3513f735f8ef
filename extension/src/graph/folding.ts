/**
 * From a graph to what the canvas shows of it.
 *
 * A scope is a prefix that several names share, such as "layer1" in "layer1/MatMul". Folded, it is
 * one card that stands for all its nodes. Open, it is a frame around them. A series of like nodes
 * side by side, "read", "read_1" and so on, folds in the same way, as "read_*".
 *
 * A still picture folds by the same rule, in `workbench/views/picture/folding.py`. Both take their
 * limits from the documents, and both are tested on `test/folding.json`.
 */
import {
  DEEPEST_SCOPE,
  type GraphEdge,
  type GraphNode,
  MAX_TUCKED,
  SHORTEST_SERIES,
} from "../documents";

/** An edge as it is drawn. */
export interface DrawnEdge extends GraphEdge {
  /** In a graph that is drawn with ports: the indices of those at its ends. */
  output?: number;
  port?: number;
  /** An earlier edge brings the same tensor to the same node, and has the label. */
  again?: boolean;
}

export interface Subgraph {
  nodes: GraphNode[];
  edges: DrawnEdge[];
}

/** A node, or a scope dressed as one. A scope's name is "/" and its path, which no node's can be. */
export interface Item extends GraphNode {
  /** The name without the path of the frame that it is in. */
  label: string;
  /** The open scope that it is drawn in, or "". */
  parent: string;
  /** For a scope: every node in it, at any depth. */
  members?: GraphNode[];
  open?: boolean;
  /** Its nodes are on more than one device. */
  mixed?: boolean;
  /** The card beside which it is tucked in: a constant's only reader, or an initialiser's variable. */
  beside?: string;
}

export interface Hierarchy extends Subgraph {
  /** For each node, the scopes around it from the outside in. */
  scopesOf: Map<string, string[]>;
  members: Map<string, GraphNode[]>;
  beside: Map<string, string>;
  /** Its scopes are groups in a graph that is shown whole, and are open until they are folded. */
  startsOpen: boolean;
}

export interface Drawing {
  /** A frame comes before what is in it. */
  nodes: Item[];
  edges: DrawnEdge[];
  /** For each of the graph's nodes, the card that shows it: its own, or a folded scope's. */
  cardOf: Map<string, string>;
}

const MAX_UNFOLDED = 30; // cards
const MAX_BY_HAND = 300; // nodes; a larger graph is folded, wherever its nodes were put
const SERIES_DEPTH = /(?<=\*)\d+$/; // ends a series' name, to tell it from others of its stem

/** An `excerpt` of a graph is laid out afresh, and has no ports. */
export function hierarchyOf({ nodes, edges }: Subgraph, excerpt = false): Hierarchy {
  const literals = tuckedIn({ nodes, edges }, ({ literal, position }) => !!literal && !position);
  const byHand = !excerpt && nodes.length <= MAX_BY_HAND && nodes.some(({ position }) => position);
  const large = !byHand && nodes.length - literals.size > MAX_UNFOLDED;
  const startsOpen = !large && !excerpt && nodes.every(({ ports }) => ports);
  const beside = large ? tuckedIn({ nodes, edges }, ({ op }) => op === "Const") : literals;
  const drawn = startsOpen ? withInitialisersTucked({ nodes, edges }, beside) : edges;

  // A node's own name is its last prefix, since a variable "w" belongs with "w/read".
  const cards = nodes.filter(({ name }) => !beside.has(name));
  const own = new Set(startsOpen ? nodes.map(({ name }) => `/${name}`) : []);
  const prefixes = cards.map(({ name }) =>
    large || startsOpen ? prefixesOf(name).filter((prefix) => !own.has(prefix)) : [],
  );
  const sizes = new Map<string, number>();
  for (const prefix of prefixes.flat()) sizes.set(prefix, (sizes.get(prefix) ?? 0) + 1);
  const isScope = (prefix: string, at: number, all: string[]) => {
    const [size, inner] = [sizes.get(prefix)!, sizes.get(all[at + 1] ?? "") ?? 1];
    return startsOpen ? size > inner || !all[at + 1] : size > inner && size < cards.length;
  };
  const scopesOf = new Map(cards.map(({ name }, at) => [name, prefixes[at]!.filter(isScope)]));
  if (large) foldSeries({ nodes, edges }, scopesOf);
  for (const [constant, reader] of beside) scopesOf.set(constant, scopesOf.get(reader)!);

  const members = new Map<string, GraphNode[]>();
  for (const node of nodes) {
    for (const scope of scopesOf.get(node.name)!) append(members, scope, node);
  }
  return { nodes, edges: drawn, scopesOf, members, beside, startsOpen };
}

/** `toggled` are the scopes that are not as they started. */
export function drawingOf(hierarchy: Hierarchy, toggled: ReadonlySet<string>): Drawing {
  const isOpen = (scope: string) => toggled.has(scope) !== hierarchy.startsOpen;
  const items = new Map<string, Item>();
  const cardOf = new Map<string, string>();
  for (const node of hierarchy.nodes) {
    let parent = "";
    for (const scope of hierarchy.scopesOf.get(node.name)!) {
      if (!items.has(scope)) {
        items.set(scope, scopeItem(scope, parent, hierarchy.members.get(scope)!, isOpen(scope)));
      }
      if (!isOpen(scope)) {
        cardOf.set(node.name, scope);
        break;
      }
      parent = scope;
    }
    if (cardOf.has(node.name)) continue;
    const beside = hierarchy.beside.get(node.name);
    const label = beside ? leafOf(node.name) : labelIn(parent, node.name);
    const literal = node.position && !beside ? null : node.literal; // if put somewhere, a card
    items.set(node.name, { ...node, literal, label, parent, beside });
    cardOf.set(node.name, node.name);
  }
  return { nodes: [...items.values()], edges: bundled(hierarchy.edges, cardOf), cardOf };
}

export function append<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value) {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}

/** The constants with one edge, and their readers. One that is copied needs room to say so. */
function tuckedIn({ nodes, edges }: Subgraph, wanted: (node: GraphNode) => boolean) {
  const edgesOf = new Map<string, DrawnEdge[]>(nodes.filter(wanted).map(({ name }) => [name, []]));
  for (const edge of edges) {
    edgesOf.get(edge.source)?.push(edge);
    edgesOf.get(edge.target)?.push(edge);
  }
  const beside = new Map<string, string>();
  const taken = new Map<string, number>();
  for (const [name, [edge, another]] of edgesOf) {
    if (!edge || another || edge.source !== name || edge.crosses || edge.shape === null) continue;
    const count = taken.get(edge.target) ?? 0;
    if (count < MAX_TUCKED) beside.set(name, edge.target);
    taken.set(edge.target, count + 1);
  }
  return beside;
}

/** What gives a variable its first value runs only once, so it takes no card of its own. */
function withInitialisersTucked({ nodes, edges }: Subgraph, beside: Map<string, string>) {
  const turned = new Set<DrawnEdge>();
  for (const { name, attrs } of nodes.filter(({ op }) => op === "VariableV2")) {
    const [setter, value] = [`${name}/Assign`, `${name}/Assign/value`];
    if (attrs["_initializer"] !== setter) continue;
    const near = edges.filter(({ source, target }) =>
      [source, target].some((end) => end === setter || end === value),
    );
    const sources = [name, value];
    const isPlain = near.every((edge, at) => edge.source === sources[at] && edge.target === setter);
    if (near.length !== sources.length || !isPlain) continue;
    beside.set(value, name).set(setter, name);
    turned.add(near[0]!);
  }
  return edges.map((edge) =>
    turned.has(edge) ? { ...edge, source: edge.target, target: edge.source } : edge,
  );
}

/** Nodes at one depth in the graph cannot read each other, so folding them hides no structure. */
function foldSeries({ nodes, edges }: Subgraph, scopesOf: Map<string, string[]>) {
  const depths = new Map(nodes.map(({ name }) => [name, 0]));
  for (const { source, target } of edges) {
    depths.set(target, Math.max(depths.get(target)!, depths.get(source)! + 1));
  }
  const series = new Map<string, string[][]>();
  for (const [name, scopes] of scopesOf) {
    if (scopes.at(-1) === `/${name}`) continue;
    append(series, `/${name.replace(/_?\d+$/, "")}_*${depths.get(name)}`, scopes);
  }
  for (const [name, alike] of series) {
    if (alike.length >= SHORTEST_SERIES) for (const scopes of alike) scopes.push(name);
  }
}

/** A scope's path, or a series' pattern. */
export function pathOf(scope: string): string {
  return scope.slice(1).replace(SERIES_DEPTH, "");
}

function prefixesOf(name: string): string[] {
  let prefix = "";
  return name.split("/", DEEPEST_SCOPE).map((part) => (prefix += `/${part}`));
}

function leafOf(name: string): string {
  return name.slice(name.lastIndexOf("/") + 1);
}

function labelIn(parent: string, name: string): string {
  return (!SERIES_DEPTH.test(parent) && name.slice(parent.length)) || leafOf(name);
}

function scopeItem(name: string, parent: string, members: GraphNode[], open: boolean): Item {
  const running = members.filter(({ pruned }) => !pruned);
  const shared = <Value>(values: Value[]) => (new Set(values).size === 1 ? values[0]! : null);
  const devices = (running.length > 0 ? running : members).flatMap(({ device }) => device ?? []);
  return {
    ...members[0]!,
    name,
    label: labelIn(parent, pathOf(name)),
    parent,
    members,
    open,
    literal: null,
    obstacle: null,
    ports: [],
    outputs: [],
    grows: false,
    waiting: false,
    unfinished: members.some(({ unfinished }) => unfinished),
    pruned: running.length === 0,
    device: shared(devices),
    mixed: new Set(devices).size > 1,
    fate: shared(members.map(({ fate }) => fate)),
    mark: shared(members.map(({ mark }) => mark)),
    cluster: open ? null : shared(running.map(({ cluster }) => cluster)),
  };
}

/** All the edges between a folded scope and another card become one. */
function bundled(edges: DrawnEdge[], cardOf: Map<string, string>): DrawnEdge[] {
  const bundles = new Map<string | number, DrawnEdge[]>();
  edges.forEach((edge, index) => {
    const [source, target] = [cardOf.get(edge.source)!, cardOf.get(edge.target)!];
    if (source === edge.source && target === edge.target) append(bundles, index, edge);
    else if (source !== target) append(bundles, `${source}\n${target}`, edge);
  });
  return [...bundles.values()].map((bundle) => {
    const first = bundle[0]!;
    const ends = { source: cardOf.get(first.source)!, target: cardOf.get(first.target)! };
    if (bundle.length === 1) {
      const output = ends.source === first.source ? first.output : undefined;
      const port = ends.target === first.target ? first.port : undefined;
      return { ...first, ...ends, output, port };
    }
    const data = bundle.filter(({ shape }) => shape !== null);
    const tensors = new Set(data.map(({ source, shape }) => `${source}\n${shape}`)).size;
    const copies = bundle.filter(({ copies }) => copies);
    const known = copies.every(({ nbytes }) => nbytes !== null);
    return {
      ...ends,
      shape: tensors > 1 ? `${tensors} tensors` : (data[0]?.shape ?? null),
      crosses: bundle.some(({ crosses }) => crosses),
      copies: copies.length > 0,
      nbytes: known ? copies.reduce((sum, { nbytes }) => sum + nbytes!, 0) : null,
      gone: bundle.every(({ gone }) => gone),
    };
  });
}
