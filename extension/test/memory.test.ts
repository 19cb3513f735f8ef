import { expect, test } from "vitest";

import { scaleOf, type Track } from "../src/memory/curves";

test("a track fills its height, unless it holds next to nothing beside another", () => {
  const tracks = [1000, 300, 4].map((peak) => ({ peak }) as Track);
  expect(tracks.map((track) => scaleOf(track, tracks))).toEqual([1000, 300, 100]);
});
