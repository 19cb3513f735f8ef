import { expect, test } from "vitest";

import type { GraphNode } from "../src/documents";
import { drawingOf, hierarchyOf, pathOf, type Subgraph } from "../src/graph/folding";
import { type Box, overlaps } from "../src/graph/geometry";
import { layOut } from "../src/graph/layout";
import { lineage, search } from "../src/graph/queries";
import expected from "./folding.json";

/** From lines such as "y MatMul x w". */
function graphOf(lines: string[]): Subgraph {
  const rows = lines.map((line) => line.split(" ") as [string, string, ...string[]]);
  const usual = { literal: null, device: null, pruned: false, fate: null, cluster: null };
  const edge = { shape: "2", crosses: false, copies: false, nbytes: 8 };
  return {
    nodes: rows.map(([name, op, ...inputs]) => ({ ...usual, name, op, inputs }) as GraphNode),
    edges: rows.flatMap(([target, , ...inputs]) =>
      inputs.map((source) => ({ ...edge, source, target })),
    ),
  };
}

const times = (n: number) => [...Array(n).keys()];
const network = graphOf([
  "x Placeholder",
  ...times(10).flatMap((i) => [
    `net/l${i}/w/start Const`,
    `net/l${i}/w Variable`,
    `net/l${i}/w/Assign Assign net/l${i}/w net/l${i}/w/start`,
    `net/l${i}/MatMul MatMul ${i ? `net/l${i - 1}/Relu` : "x"} net/l${i}/w`,
    `net/l${i}/Relu Relu net/l${i}/MatMul`,
  ]),
  "loss Sum net/l9/Relu net/l8/Relu",
]);
const draw = (graph: Subgraph, ...open: string[]) => drawingOf(hierarchyOf(graph), new Set(open));
const labels = (graph: Subgraph, ...open: string[]) =>
  draw(graph, ...open).nodes.map(({ label }) => label);
const inside = (a: Box, b: Box) =>
  a.x >= b.x && a.y >= b.y && a.x + a.width <= b.x + b.width && a.y + a.height <= b.y + b.height;

function layoutOf(graph: Subgraph, ...open: string[]) {
  const { nodes, edges } = draw(graph, ...open);
  const parts = nodes.map((item) => ({ ...item, title: 50, subtitle: item.beside ? null : 40 }));
  return { nodes, layout: layOut({ nodes: parts, edges }, true) };
}

test("scopes start folded, and their edges are bundled", () => {
  const { nodes, edges } = draw(network);
  expect(nodes.map(({ name, members }) => [name, members?.length])).toEqual([
    ["x", undefined],
    ["/net", 50],
    ["loss", undefined],
  ]);
  expect(edges.map(({ source, target, shape }) => [source, target, shape])).toEqual([
    ["x", "/net", "2"],
    ["/net", "loss", "2 tensors"],
  ]);
});

// tests/views/test_pictures.py holds the still picture to the same file.
test("the canvas folds by the rule of the picture", () => {
  const lines = Object.keys(expected);
  const { nodes, beside, scopesOf } = hierarchyOf(graphOf(lines));
  const found = nodes.map(({ name }) =>
    beside.has(name) ? `beside ${beside.get(name)}` : scopesOf.get(name)!.map(pathOf).join(" "),
  );
  expect(Object.fromEntries(lines.map((line, at) => [line, found[at]]))).toEqual(expected);
});

test("a small graph is not folded", () => {
  expect(labels(graphOf(["a/x Placeholder", "a/y Neg a/x", "z Neg a/y"]))).toEqual([
    "a/x",
    "a/y",
    "z",
  ]);
});

test("a node named like a scope is inside it, and a constant beside its reader", () => {
  const { nodes, cardOf } = draw(network, "/net", "/net/l3", "/net/l3/w");
  const own = nodes.filter(({ parent }) => parent === "/net/l3/w");
  expect(own.map(({ label, beside }) => [label, beside])).toEqual([
    ["start", "net/l3/w/Assign"],
    ["w", undefined],
    ["Assign", undefined],
  ]);
  expect(cardOf.get("net/l4/w/start")).toBe("/net/l4");
  expect(cardOf.size).toBe(network.nodes.length);
});

test("an open scope's frame holds its own cards and no others", () => {
  const { nodes, layout } = layoutOf(network, "/net", "/net/l3", "/net/l3/w", "/net/l7");
  for (const { name, parent } of nodes) {
    const box = layout.boxes.get(name)!;
    if (parent) expect(inside(box, layout.boxes.get(parent)!), name).toBe(true);
    const siblings = nodes.filter((other) => other.parent === parent && other.name !== name);
    expect(siblings.filter((other) => overlaps(box, layout.boxes.get(other.name)!))).toEqual([]);
  }
});

test("like nodes side by side fold as a series, but a chain of them does not", () => {
  const fan = graphOf(["x Placeholder", ...times(40).map((i) => `read_${i} Neg x`)]);
  expect(labels(fan)).toEqual(["x", "read_*"]);
  const series = draw(fan).nodes[1]!.name;
  expect([pathOf(series), ...labels(fan, series).slice(2, 4)]).toEqual([
    "read_*",
    "read_0",
    "read_1",
  ]);
  expect(labels(graphOf(times(40).map((i) => `n_${i} Neg${i ? ` n_${i - 1}` : ""}`)))).toHaveLength(
    40,
  );
});

test.each([5, 600])("a cycle of %i nodes, one of which reads itself, is laid out", (size) => {
  const ring = times(size).map((i) => `n${i} Merge n${(i || size) - 1}${i ? "" : " n0"}`);
  const { layout } = layoutOf(graphOf(ring));
  expect(new Set([...layout.boxes.values()].map(({ y }) => y)).size).toBe(size);
  expect(layout.routes.flatMap(({ points }) => points).every(({ x, y }) => isFinite(x + y))).toBe(
    true,
  );
});

test("a search finds names and op types, the closest first", () => {
  const found = (query: string) => search(network.nodes, query).map(({ name }) => name);
  expect(found("sum")).toEqual(["loss"]);
  expect(found("L3 matmul")).toEqual(["net/l3/MatMul"]);
  expect(found("net/l2/w:0")).toEqual(["net/l2/w", "net/l2/w/start", "net/l2/w/Assign"]);
  expect(found(" ")).toEqual([]);
});

test("a lineage follows edges one way", () => {
  const names = (...args: [string, "ancestors" | "descendants"]) =>
    lineage(network, ...args).nodes.map(({ name }) => name);
  expect(names("net/l0/Relu", "ancestors")).toEqual([
    "x",
    "net/l0/w",
    "net/l0/MatMul",
    "net/l0/Relu",
  ]);
  expect(names("net/l9/MatMul", "descendants")).toEqual(["net/l9/MatMul", "net/l9/Relu", "loss"]);
});
