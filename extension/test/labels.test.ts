import { expect, test } from "vitest";

import { layOutWired } from "../src/graph/placing";
import type { Ends } from "../src/graph/ports";

/** The side of each edge's label. Cards are at these corners, and edges enter at these fractions. */
function sides(corners: Record<string, [number, number]>, wires: [string, string, number][]) {
  const nodes = Object.keys(corners).map((name) => ({ name, title: 20, subtitle: 20 }));
  const edges = wires.map(([source, target]) => ({ source, target }));
  const ends = wires.map(([, , into]): Ends => [0.5, into]);
  const positions = new Map(Object.entries(corners).map(([name, [x, y]]) => [name, { x, y }]));
  return layOutWired({ nodes, edges }, ends, positions).routes.map(({ labelSide }) => labelSide);
}

test("short edges that meet at a card have their labels outside", () => {
  const found = sides({ a: [-55, 0], b: [55, 0], y: [0, 80] }, [
    ["a", "y", 0.25],
    ["b", "y", 0.75],
  ]);
  expect(found).toEqual([-1, 1]);
});

test("so do short edges that part at a card", () => {
  const found = sides({ x: [0, 0], a: [-55, 80], b: [55, 80] }, [
    ["x", "a", 0.75],
    ["x", "b", 0.25],
  ]);
  expect(found).toEqual([-1, 1]);
});
