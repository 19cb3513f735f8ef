import { expect, test } from "vitest";

import { labelSetback } from "../src/roofline/labels";
import { levelRange } from "../src/values/axis";
import { firstGap } from "../src/values/frames";

const line = (...points: (number | null)[]) => [{ name: "", points }];

test("rounding noise is drawn as a level line", () => {
  expect(levelRange(line(-2, -2 - 1e-15, null), false)).toEqual([-3, -1]);
  expect(levelRange(line(1, 1 - 1e-15), true)).toEqual([-3, 1]);
});

test("real change, and no numbers at all, keep the automatic range", () => {
  expect(levelRange(line(1e-12, 2e-12), false)).toBeUndefined();
  expect(levelRange(line(null), true)).toBeUndefined();
});

test("the first step that any line cannot plot is found", () => {
  const steps = [7, 8, 9];
  expect(firstGap({ steps, series: [...line(1, 2, null), ...line(1, null, 3)] })).toBe(8);
  expect(firstGap({ steps, series: line(0, 0, 0) })).toBeUndefined();
});

test("a roof's label slides down its slope, past a dot on its own side", () => {
  const slope = { start: { x: 0, y: 300 }, end: { x: 400, y: 0 }, below: 10, least: 40 };
  // Both are 50 back from the end: one 10 under the line, and one 10 over it.
  const under = { x: 366, y: 38, radius: 5 };
  const over = { x: 354, y: 22, radius: 5 };
  expect(labelSetback("one core", slope, [over])).toBe(40);
  expect(labelSetback("one core", slope, [over, under])).toBe(56);
  expect(labelSetback("one core", slope, [{ ...under, radius: 500 }])).toBe(40);
});
