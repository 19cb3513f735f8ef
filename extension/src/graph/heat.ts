/** How much of one step's time or memory each card stands for. */
import type { GraphDocument, TimelineDocument } from "../documents";
import { formatBytes, formatTime } from "../format";

export type Measure = "time" | "memory";

export interface Heat {
  /** From 0 to 1, which is the card that has the most. */
  level: number;
  label: string;
}

export const COOL: Heat = { level: 0, label: "" };
export const FORMATS = { time: formatTime, memory: formatBytes };

/** An amount that belongs to some nodes together, as a cluster's time does. */
export interface Amount {
  nodes: string[];
  value: number;
  fused: boolean;
}

/** Time is that of the ops. Memory is what a node makes, is fed or holds: a view has none. */
export function amountsOf(
  graph: GraphDocument,
  { spans, activities }: TimelineDocument,
  step: number,
  measure: Measure,
): Amount[] {
  const ops = new Map(graph.nodes.map(({ name, op }) => [name, op]));
  const amounts: Amount[] = [];
  spans.step.forEach((own, span) => {
    if (own !== step) return;
    const { kind, name, nodes: origins, nbytes } = activities[spans.activity[span]!]!;
    const nodes = ops.has(name) ? [name] : origins; // not those that were merged into it
    const fused = nodes.length > 1;
    if (measure === "time") {
      if (kind === "op") amounts.push({ nodes, value: spans.duration[span]!, fused });
    } else if (kind === "feed" || (kind === "op" && !isView(graph, ops.get(name)))) {
      amounts.push({ nodes, value: nbytes ?? 0, fused });
    }
  });
  if (measure === "memory") {
    const constants = graph.edges.filter(
      ({ source, nbytes }) => nbytes && ops.get(source) === "Const",
    );
    const sizes = new Map(constants.map(({ source, nbytes }) => [source, nbytes!]));
    for (const [name, value] of sizes) amounts.push({ nodes: [name], value, fused: false });
  }
  return amounts;
}

/** A placeholder's own op only moves its feed to the device that it asks for. */
function isView({ views }: GraphDocument, op = ""): boolean {
  return op === "Placeholder" || !!views?.includes(op);
}

/** A folded scope has the sum of its nodes', in which a cluster counts once. */
export function heatOfCards(amounts: Amount[], cardOf: Map<string, string>, measure: Measure) {
  const sums = new Map<string, { value: number; shared: boolean }>();
  for (const { nodes, value, fused } of amounts) {
    const cards = new Set(nodes.flatMap((name) => cardOf.get(name) ?? []));
    for (const card of value > 0 ? cards : []) {
      const sum = sums.get(card) ?? { value: 0, shared: false };
      sums.set(card, { value: sum.value + value, shared: sum.shared || (fused && cards.size > 1) });
    }
  }
  const most = [...sums.values()].reduce((most, { value }) => Math.max(most, value), 0);
  const cards = new Map<string, Heat>();
  for (const [card, { value, shared }] of sums) {
    const label = FORMATS[measure](value) + (shared ? " fused" : "");
    cards.set(card, { level: value / most, label });
  }
  return { cards, most };
}
