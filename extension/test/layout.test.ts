import { describe, expect, test } from "vitest";

import { around, overlaps } from "../src/graph/geometry";
import { type Layout, layOut, type Structure } from "../src/graph/layout";
import { fitted, onScreen, smallestZoom, visibleArea } from "../src/graph/viewport";

const CANVAS = { width: 640, height: 410 };

/** A graph of `size` nodes in which node i reads the nodes `inputsOf(i)`. */
function structure(size: number, inputsOf: (index: number) => number[]): Structure {
  const nodes = Array.from({ length: size }, (_, index) => ({
    name: `n${index}`,
    title: 20,
    subtitle: 80,
  }));
  const edges = nodes.flatMap(({ name }, index) =>
    [...new Set(inputsOf(index))]
      .filter((input) => input >= 0 && input < index)
      .map((input) => ({ source: `n${input}`, target: name })),
  );
  return { nodes, edges };
}

const tangle = (size: number) =>
  structure(size, (i) => [i >> 1, (i * 7) % Math.max(i - 1, 1), i - 5]);

function inFirstView(graph: Structure, layout: Layout) {
  const viewport = fitted(layout, CANVAS, smallestZoom(layout));
  return onScreen(graph, layout, visibleArea(viewport, CANVAS));
}

describe.each([
  ["dagre", tangle(30)],
  ["layers", tangle(400)],
])("a layout by %s", (_, graph) => {
  const layout = layOut(graph);

  test("has no overlapping cards", () => {
    const boxes = [...layout.boxes.values()];
    expect(boxes).toHaveLength(graph.nodes.length);
    expect(boxes.filter((a) => boxes.some((b) => a !== b && overlaps(a, b)))).toEqual([]);
  });

  test("points every edge along the flow", () => {
    const axis = layout.direction === "right" ? "x" : "y";
    expect(layout.routes).toHaveLength(graph.edges.length);
    for (const { points } of layout.routes) {
      expect(points.at(-1)![axis]).toBeGreaterThan(points[0]![axis]);
    }
  });
});

test("a short chain flows right, and a longer one down", () => {
  expect(layOut(structure(3, (i) => [i - 1])).direction).toBe("right");
  expect(layOut(structure(7, (i) => [i - 1])).direction).toBe("down");
});

test("names of Object's members are ordinary names", () => {
  const nodes = ["__proto__", "constructor"].map((name) => ({ name, title: 80, subtitle: 60 }));
  const { boxes } = layOut({ nodes, edges: [{ source: "__proto__", target: "constructor" }] });
  expect(boxes.get("constructor")!.x).toBeGreaterThan(boxes.get("__proto__")!.x);
});

test("a small graph is wholly in view", () => {
  const graph = tangle(12);
  expect(inFirstView(graph, layOut(graph)).nodes.size).toBe(12);
});

test.each([
  ["chain", (i: number) => [i - 1]],
  ["star", () => [0]],
])("a %s of 20,000 nodes draws only a screenful", (_, inputsOf) => {
  const graph = structure(20_000, inputsOf);
  const { nodes, edges } = inFirstView(graph, layOut(graph));
  expect(nodes.has("n0") && nodes.has("n1")).toBe(true);
  expect(nodes.size).toBeLessThan(300);
  expect(edges).toContain(0);
  expect(edges.length).toBeLessThanOrEqual(400);
});

test.each([-1, 1])("a tall graph that leans by %i opens with no card cut off at a side", (lean) => {
  const boxes = Array.from({ length: 30 }, (_, i) => ({
    x: 90 * (lean > 0 ? i : 29 - i),
    y: 90 * i,
    width: 160,
    height: 30,
  }));
  const named = new Map(boxes.map((box, i) => [`n${i}`, box]));
  const layout = { ...layOut(tangle(1)), ...around(boxes), boxes: named };
  const area = visibleArea(fitted(layout, CANVAS, 0.75), CANVAS);
  expect(around([area, ...boxes.slice(0, 6)])).toEqual(around([area]));
});
