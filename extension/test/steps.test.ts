import { expect, test } from "vitest";

import type { Value } from "../src/documents";
import { nearest } from "../src/linked";
import { cellsAt } from "../src/values/frames";

const value = {
  cells: [["5", "6"]],
  steps: [7, 8, 9, 10],
  frames: ["1 2", "3 4", "5 6"],
} as Value;

test("a value is shown at any step whose cells are kept", () => {
  const shown = [6, 7, 8, 9, 10, 11, null].map((step) => cellsAt(value, step)?.join() ?? "none");
  expect(shown).toEqual(["none", "none", "1,2", "3,4", "5,6", "none", "5,6"]);
});

test("an output from before the slider has only its latest cells", () => {
  const old = { ...value, frames: undefined };
  expect([cellsAt(old, 9), cellsAt(old, 10)]).toEqual([null, value.cells]);
});

test("the timeline shows the nearest step that it has", () => {
  expect([0, 51, 99].map((step) => nearest([50, 51, 52], step))).toEqual([0, 1, 2]);
});
