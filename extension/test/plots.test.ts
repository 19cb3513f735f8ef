import { expect, test } from "vitest";

import { levelRange } from "../src/values/axis";

const line = (...points: (number | null)[]) => [{ name: "", points }];

test("rounding noise is drawn as a level line", () => {
  expect(levelRange(line(-2, -2 - 1e-15, null), false)).toEqual([-3, -1]);
  expect(levelRange(line(1, 1 - 1e-15), true)).toEqual([-3, 1]);
});

test("real change, and no numbers at all, keep the automatic range", () => {
  expect(levelRange(line(1e-12, 2e-12), false)).toBeUndefined();
  expect(levelRange(line(null), true)).toBeUndefined();
});
