import { expect, test } from "vitest";

import type { TimelineDocument } from "../src/documents";
import { barsIn, typicalStep, typicalTime } from "../src/timeline/bars";
import { launchesIn } from "../src/timeline/launches";
import { ticks, within, zoomed } from "../src/timeline/range";
import { firstLanesOfTasks, laneTops, rowAt } from "../src/timeline/rows";
import { transfersIn } from "../src/timeline/transfers";

type Row = [node: string, start: number, duration: number, cold?: boolean];

function timelineOf(rows: Row[]): TimelineDocument {
  const usual = { lane: 0, kind: "op", detail: "", direction: "", timing: "measured", nbytes: 0 };
  return {
    version: 2,
    devices: [],
    lanes: [{ device: "CPU:0", label: "runs ops", rows: 1 }],
    names: rows.map(([name]) => name),
    steps: [],
    activities: rows.map(([name, , , cold = false]) => ({ ...usual, name, nodes: [name], cold })),
    spans: {
      activity: rows.map((_, index) => index),
      name: rows.map((_, index) => index),
      row: rows.map(() => 0),
      step: rows.map(() => 0),
      start: rows.map((row) => row[1]),
      duration: rows.map((row) => row[2]),
    },
  };
}

const many = timelineOf(Array.from({ length: 100_000 }, (_, i): Row => [`n${i}`, i * 10, 8]));
const whole = { start: 0, end: 1_000_000 };

test("narrow spans merge, and none is lost", () => {
  const bars = barsIn(many, whole, 800, []);
  expect(bars.length).toBeLessThanOrEqual(800);
  expect(bars.reduce((sum, { count }) => sum + count, 0)).toBe(100_000);
});

test("zooming in gives each span its own bar", () => {
  const bars = barsIn(many, { start: 5005, end: 5035 }, 800, []);
  expect(bars.map(({ span, count }) => [span, count])).toEqual(
    [500, 501, 502, 503].map((i) => [i, 1]),
  );
});

test("a selected span stands out of its merged neighbours", () => {
  const selected = barsIn(many, whole, 800, ["n777"]).filter((bar) => bar.selected);
  expect(selected).toMatchObject([{ span: 777, count: 1 }]);
});

test("a merged bar is drawn as the kind that took most of its time", () => {
  const timeline = timelineOf([
    ["x", 0, 15],
    ["a", 15, 10],
    ["b", 25, 10],
  ]);
  timeline.activities[0]!.kind = "feed";
  expect(barsIn(timeline, whole, 4, [])).toMatchObject([{ span: 2, count: 3 }]);
  expect(barsIn(timeline, whole, 800, [])).toHaveLength(3); // few spans are never merged
});

test("a node's time is the median of its warm steps", () => {
  const cold: Row = ["y", 0, 900, true];
  const timeline = timelineOf([cold, ["y", 1000, 30], ["y", 2000, 10], ["y", 3000, 20]]);
  expect(typicalTime(timeline, "y")).toMatchObject({ duration: 20, runs: 3, cold: false });
  expect(typicalTime(timelineOf([cold]), "y")).toMatchObject({ duration: 900, cold: true });
  expect(typicalTime(timeline, "other")).toBeUndefined();
});

test("the step shown first is the warm one of median length", () => {
  const steps = [40, 10, 900, 20].map((end, step) => ({ step, start: 0, end, cold: step === 0 }));
  expect(typicalStep({ steps, typical: 1 })).toBe(1);
  expect(typicalStep({ steps })).toBe(3);
  expect(typicalStep({ steps: steps.slice(0, 1) })).toBe(0);
});

test("zooming keeps the time under the pointer still", () => {
  expect(zoomed({ start: 0, end: 1000 }, 2, 0.2)).toEqual({ start: 100, end: 600 });
});

test("a range cannot leave the trace", () => {
  expect(within({ start: -300, end: 200 }, whole)).toEqual({ start: 0, end: 500 });
  expect(within({ start: -1e9, end: 1e9 }, whole)).toEqual(whole);
});

test("ticks count from the origin, and stay distinct when zoomed far in", () => {
  const labels = (start: number, end: number, origin: number) =>
    ticks({ start, end }, origin, 4).map(({ label }) => label);
  expect(labels(490, 4490, 500)).toEqual(["0", "1 µs", "2 µs", "3 µs"]);
  expect(labels(2e9, 2e9 + 350, 0)).toEqual(["2 s", "2.0000001 s", "2.0000002 s", "2.0000003 s"]);
});

test("spans in different rows never share a bar, and many rows still make few bars", () => {
  const deep = timelineOf(
    Array.from({ length: 60_000 }, (_, i): Row => ["f", 500 * Math.floor(i / 30), 400]),
  );
  deep.spans.row = deep.spans.row.map((_, i) => i % 30);
  const bars = barsIn(deep, whole, 800, []);
  const inRow = (row: number) =>
    bars.reduce((sum, bar) => sum + (bar.row === row ? bar.count : 0), 0);
  expect([inRow(0), inRow(29)]).toEqual([2000, 2000]);
  expect(bars.length).toBeLessThanOrEqual(1500);
});

function twoTasks(transfers: number) {
  const timeline = timelineOf(
    Array.from({ length: transfers }, (_, i): Row => [`n${i}`, i * 10, 8]),
  );
  const usual = { label: "", colour: "", emulated: false };
  timeline.devices = [0, 1].map((task) => ({ ...usual, name: `task:${task}/CPU:0`, task }));
  timeline.lanes = [0, 1, 1].map((task) => ({ device: `task:${task}/CPU:0`, label: "", rows: 1 }));
  for (const activity of timeline.activities) Object.assign(activity, { lane: 2, sender: 0 });
  const [range, tops] = [{ start: 0, end: transfers * 10 }, laneTops(timeline.lanes)];
  const arrows = (selection: string[]) =>
    transfersIn(timeline, barsIn(timeline, range, 800, selection), range, tops);
  return { timeline, tops, arrows };
}

test("lanes are grouped by task, where there are tasks", () => {
  expect(firstLanesOfTasks(twoTasks(1).timeline)).toEqual([0, 1]);
  expect(firstLanesOfTasks(many)).toEqual([]);
});

test("a transfer's arrow leads from its sender's lane into its own", () => {
  const { timeline, tops, arrows } = twoTasks(1);
  const lanes = arrows([]).map(({ from, to }) =>
    [from, to].map((y) => rowAt(timeline.lanes, tops, y).lane),
  );
  expect(lanes).toEqual([[0, 2]]);
});

test("of too many transfers, only the selected have arrows", () => {
  const { arrows } = twoTasks(100);
  expect(arrows([])).toEqual([]);
  expect(arrows(["n7"]).map(({ bar }) => bar.span)).toEqual([7]);
});

test("an arrow leads from a launch to its kernel, also from outside the view", () => {
  const timeline = timelineOf([
    ["y", 0, 10],
    ["y", 100, 50],
  ]);
  timeline.lanes.push({ device: "CPU:0", label: "", rows: 1 });
  timeline.activities[1]!.lane = 1;
  const tops = laneTops(timeline.lanes);
  const bars = barsIn(timeline, { start: 90, end: 200 }, 800, []);
  expect(launchesIn(timeline, bars, tops)).toEqual([]); // a document without the column
  timeline.spans.launch = [-1, 0];
  const arrows = launchesIn(timeline, bars, tops).map(({ bar, queued, from, to }) => [
    [queued, rowAt(timeline.lanes, tops, from).lane],
    [bar.start, rowAt(timeline.lanes, tops, to).lane],
  ]);
  expect(arrows.flat(2)).toEqual([5, 0, 100, 1]);
});
