import { expect, test } from "vitest";

import { VERSION } from "../src/documents";
import { versionProblem } from "../src/Frame";
import { formatBytes, formatTime } from "../src/format";
import { afterClick } from "../src/selection";

test("quantities get three digits and a unit", () => {
  expect([0, 1530, 999_999, 7.2e12].map((time) => formatTime(time))).toEqual([
    "0 ns",
    "1.53 µs",
    "1 ms",
    "7200 s",
  ]);
  expect([8, 16_777_216].map(formatBytes)).toEqual(["8 B", "16.8 MB"]);
});

test("a document of another version is refused by name", () => {
  expect(versionProblem([{ version: VERSION }])).toBeNull();
  expect(versionProblem([{ version: VERSION }, { version: 99 }])).toContain("version 99");
});

test("a plain click replaces the selection, and Shift toggles", () => {
  const plain = { shiftKey: false, ctrlKey: false, metaKey: false };
  const shift = { ...plain, shiftKey: true };
  expect(afterClick(["a"], ["b"], plain)).toEqual(["b"]);
  expect(afterClick(["a"], ["b"], shift)).toEqual(["a", "b"]);
  expect(afterClick(["a", "b"], ["a"], shift)).toEqual(["b"]);
});
