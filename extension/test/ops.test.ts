import { expect, test } from "vitest";

import type { GraphDocument, OpsRow, TimelineDocument } from "../src/documents";
import { amountsOf, heatOfCards, type Measure } from "../src/graph/heat";
import { csvOf, sorted, spansOfPath, spansOfRow } from "../src/ops/rows";

const row = (fields: Partial<OpsRow>) => ({ kind: "op", device: "CPU:0", ...fields }) as OpsRow;

const work = [
  { name: "x", kind: "feed", nodes: ["x"], nbytes: 100 },
  { name: "t", kind: "op", nodes: ["t", "twin"], nbytes: 100 },
  { name: "cluster_0", kind: "op", nodes: ["s/a", "s/b"], nbytes: 50 },
  { name: "t", kind: "wait", nodes: ["t"], nbytes: 0 },
];
const timeline = {
  lanes: [{ device: "CPU:0" }],
  names: ["x:0", "t", "cluster_0"],
  activities: [true, false].flatMap((cold) => work.map((one) => ({ ...one, lane: 0, cold }))),
  spans: {
    activity: [0, 1, 2, 3, 4, 5, 6, 7],
    name: [0, 1, 2, 1, 0, 1, 2, 1],
    step: [0, 0, 0, 0, 1, 1, 1, 1],
    duration: [9, 9, 9, 9, 1, 10, 40, 500],
  },
} as unknown as TimelineDocument;
const graph = {
  nodes: Object.entries({
    x: "Placeholder",
    t: "Transpose",
    w: "Const",
    "s/a": "Neg",
    "s/b": "Mul",
  }).map(([name, op]) => ({ name, op })),
  edges: ["s/a", "s/b"].map((target) => ({ source: "w", target, nbytes: 200 })),
  views: ["Transpose"],
} as unknown as GraphDocument;

function heat(measure: Measure, card = (name: string) => name) {
  const cardOf = new Map([...graph.nodes.map(({ name }) => name), "twin"].map((n) => [n, card(n)]));
  return Object.fromEntries(
    heatOfCards(amountsOf(graph, timeline, 1, measure), cardOf, measure).cards,
  );
}

test("a cluster's time is on each of its nodes, and once on a scope that holds them", () => {
  const [t, fused] = [
    { level: 0.25, label: "10 ns" },
    { level: 1, label: "40 ns fused" },
  ];
  expect(heat("time")).toEqual({ t, "s/a": fused, "s/b": fused });
  expect(heat("time", (name) => name[0]!)).toEqual({ t, s: { level: 1, label: "40 ns" } });
});

test("feeds and constants have memory, and views have none", () => {
  expect(heat("memory", (name) => name[0]!)).toEqual({
    w: { level: 1, label: "200 B" },
    x: { level: 0.5, label: "100 B" },
    s: { level: 0.25, label: "50 B" },
  });
});

test("a row finds its own spans, and a path finds its work in every step", () => {
  expect(spansOfRow(timeline, ["t"], row({ names: [0] }), false)).toEqual({
    spans: [5],
    nodes: ["t", "twin"],
  });
  expect(spansOfRow(timeline, [], row({ names: null }), true).spans).toEqual([1, 2]);
  const path = { step: 1, verdict: "", spans: [[0, "op", "CPU:0"] as [number, string, string]] };
  expect(spansOfPath(timeline, ["cluster_0"], path).spans).toEqual([2, 6]);
});

test("blanks sort last either way, and names as people count", () => {
  const rows = [
    row({ name: "a10", gbPerS: null }),
    row({ name: "a9", gbPerS: 2 }),
    row({ name: "b", gbPerS: 1 }),
  ];
  const order = (field: "name" | "gbPerS", descending: boolean) =>
    sorted(rows, { field, descending }).map(({ name }) => name);
  expect(order("gbPerS", true)).toEqual(["a9", "b", "a10"]);
  expect(order("gbPerS", false)).toEqual(["b", "a9", "a10"]);
  expect(order("name", false)).toEqual(["a9", "a10", "b"]);
});

test("CSV quotes text, and defuses formulas", () => {
  const lines = csvOf([row({ name: '=A1,"x"', calls: 2 })]).split("\r\n");
  expect(lines[1]).toBe(`"'=A1,""x""",op,CPU:0,,2,,,,,,,,`);
});
