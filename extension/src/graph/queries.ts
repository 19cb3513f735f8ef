/** Questions about a graph: which nodes have this name, and which lie up or down from that one. */
import type { GraphNode } from "../documents";
import { append, type Subgraph } from "./folding";

export type Kin = "ancestors" | "descendants";

/** The nodes whose name and op hold every word of `query`, closest matches first. */
export function search(nodes: GraphNode[], query: string): GraphNode[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const whole = words.join(" ").replace(/:\d+$/, ""); // a tensor's name finds its node
  if (words.length === 1) words[0] = whole;
  const ranked: GraphNode[][] = [[], [], [], []];
  for (const node of words.length > 0 ? nodes : []) {
    const [name, op] = [node.name.toLowerCase(), node.op.toLowerCase()];
    if (!words.every((word) => name.includes(word) || op.includes(word))) continue;
    ranked[
      name === whole ? 0 : words.includes(op) ? 1 : name.endsWith(words.at(-1)!) ? 2 : 3
    ]!.push(node);
  }
  return ranked.flat();
}

/** A node with all that it depends on, or with all that depends on it. */
export function lineage({ nodes, edges }: Subgraph, name: string, kin: Kin): Subgraph {
  const next = new Map<string, string[]>();
  for (const { source, target } of edges) {
    if (kin === "ancestors") append(next, target, source);
    else append(next, source, target);
  }
  const kept = new Set([name]);
  for (const reached of kept) for (const other of next.get(reached) ?? []) kept.add(other);
  return {
    nodes: nodes.filter((node) => kept.has(node.name)),
    edges: edges.filter(({ source, target }) => kept.has(source) && kept.has(target)),
  };
}
