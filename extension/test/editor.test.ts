import { describe, expect, test } from "vitest";

import type { GraphDocument, GraphNode, Position } from "../src/documents";
import { isTable, resized } from "../src/editor/cells";
import { matchingOps, matchingTensors } from "../src/editor/matching";
import {
  cardsOf,
  changes,
  cornersOf,
  NEW_CARD,
  offsetOfCopies,
  roomForNew,
  shifted,
} from "../src/editor/positions";
import { drawingOf, hierarchyOf } from "../src/graph/folding";
import { contains, overlaps } from "../src/graph/geometry";
import { crossings, layOutWired } from "../src/graph/placing";
import { edgesByPort, inletsOf, wiringOf } from "../src/graph/ports";

/** From lines such as "y MatMul x -", where "-" is a free port. A name with a digit is a literal. */
function graphOf(lines: string[], positions: Record<string, Position> = {}) {
  const rows = lines.map((line) => line.split(" ") as [string, string, ...string[]]);
  const nodes = rows.map(([name, op, ...inputs]) => ({
    name,
    op,
    attrs: op === "VariableV2" ? { _initializer: `${name}/Assign` } : {},
    literal: op === "Const" && /\d/.test(name) ? "2" : null,
    position: positions[name] ?? null,
    outputs: [{ tensor: name, dtype: "float32", shape: "2" }],
    ports: inputs.map((input, at) => ({ name: "abc"[at]!, tensor: input === "-" ? null : input })),
  }));
  const edge = { shape: "2", crosses: true, copies: true, nbytes: 8 };
  const edges = rows.flatMap(([target, , ...inputs]) =>
    [...new Set(inputs)]
      .filter((source) => source !== "-")
      .map((source) => ({ ...edge, crosses: !/\d/.test(source), source, target })),
  );
  return { nodes: nodes as GraphNode[], edges } as GraphDocument;
}

function drawn(graph: GraphDocument, ...folded: string[]) {
  const hierarchy = hierarchyOf(graph);
  const drawing = drawingOf({ ...hierarchy, edges: edgesByPort(hierarchy) }, new Set(folded));
  const nodes = drawing.nodes.map((item) => ({
    ...item,
    title: 40,
    subtitle: item.beside ? null : 50,
    portsWidth: 0,
  }));
  const { ends, positions } = wiringOf(drawing);
  const layout = layOutWired({ nodes, edges: drawing.edges }, ends, new Map(positions));
  return { drawing, layout, box: (name: string) => layout.boxes.get(name)! };
}

describe("ports", () => {
  test("a tensor that is read twice has two edges, and is copied once", () => {
    const edges = edgesByPort(graphOf(["x Placeholder", "y AddV2 x x"]));
    expect(edges.map(({ port, copies }) => [port, copies])).toEqual([
      [0, true],
      [1, false],
    ]);
  });

  test("an edge ends at its own port, even when an earlier one is free", () => {
    const { layout, box } = drawn(graphOf(["x Placeholder", "y MatMul - x"]));
    expect(layout.routes[0]!.points.at(-1)!.x).toBe(box("y").x + 0.75 * box("y").width);
  });

  test("a tucked constant stands in for its port, until it is given a place", () => {
    const lines = ["x Placeholder", "c1 Const", "y Sum x c1"];
    const ports = (positions = {}) => {
      const { nodes } = drawn(graphOf(lines, positions)).drawing;
      return inletsOf(nodes.at(-1)!, nodes).map(({ name }) => name);
    };
    expect([ports(), ports({ c1: [0, 0] })]).toEqual([["a"], ["a", "b"]]);
  });

  test.each(["y MatMul p q", "y MatMul q p"])("the edges into %s do not cross", (line) => {
    const { routes } = drawn(graphOf(["p Placeholder", "q Placeholder", line])).layout;
    expect(routes[0]!.points[0]!.x).toBeLessThan(routes[1]!.points[0]!.x);
  });
});

describe("positions", () => {
  const lines = ["x Placeholder", "c1 Const", "s/y Sum x c1", "s/z Neg s/y", "w AddV2 s/z x"];
  const column: Record<string, Position> = {
    x: [-40, -90],
    "s/y": [-40, 30],
    "s/z": [-40, 110],
    w: [-40, 220],
  };

  test("pinning a layout moves nothing", () => {
    const before = drawn(graphOf(lines));
    const pins = changes(before.drawing, cornersOf(before.drawing, before.layout));
    expect(Object.keys(pins)).toEqual(["x", "s/y", "s/z", "w"]);
    const after = drawn(graphOf(lines, pins));
    expect([before.layout.byHand, after.layout.byHand]).toEqual([false, true]);
    for (const name of ["c1", ...Object.keys(pins)]) {
      expect(Math.abs(after.box(name).x - before.box(name).x)).toBeLessThanOrEqual(0.5);
      expect(Math.abs(after.box(name).y - before.box(name).y)).toBeLessThanOrEqual(0.5);
    }
    expect(changes(after.drawing, cornersOf(after.drawing, after.layout))).toEqual({});
  });

  test("a frame goes around its cards, and a long edge around those in its way", () => {
    const { layout, box } = drawn(graphOf(lines, column));
    expect(contains(box("/s"), box("c1")) && contains(box("/s"), box("s/z"))).toBe(true);
    const bends = layout.routes.at(-1)!.points.slice(1, -1);
    expect(bends.length).toBeGreaterThan(0);
    for (const { x } of bends) expect(x).toBeGreaterThan(box("s/y").x + box("s/y").width);
  });

  test("a folded scope takes its nodes along", () => {
    const { drawing, layout } = drawn(graphOf(lines, column), "/s");
    const corners = shifted(cornersOf(drawing, layout), cardsOf(drawing, ["s/y"]), { x: 50, y: 5 });
    expect(changes(drawing, corners)).toEqual({ "s/y": [10, 35], "s/z": [10, 115] });
  });

  test("nodes made in Python, and from the keyboard, find free room", () => {
    const { layout, box } = drawn(
      graphOf([...lines, "u Neg x", "v Neg x", "k Placeholder"], column),
    );
    const others = (name: string) => [...layout.boxes].filter(([it]) => it !== name && it !== "/s");
    for (const name of ["u", "v", "k"]) {
      expect(others(name).filter(([, other]) => overlaps(other, box(name)))).toEqual([]);
    }
    for (const source of [true, false]) {
      const [x, y] = roomForNew(layout, layout, source, box("x"));
      expect(others("").filter(([, other]) => overlaps(other, { x, y, ...NEW_CARD }))).toEqual([]);
    }
  });

  test("copies lie to the right of the originals, and of their frame", () => {
    const { drawing, layout, box } = drawn(graphOf(lines, column));
    const [right, down] = offsetOfCopies(drawing, layout, ["s/y"]);
    expect(down).toBe(0);
    expect(box("c1").x + right).toBeGreaterThan(box("/s").x + box("/s").width);
  });

  test("a graph built by hand is not folded when it outgrows thirty cards", () => {
    const many = Array.from({ length: 40 }, (_, at) => `layer/n${at} Placeholder`);
    expect(hierarchyOf(graphOf(many)).startsOpen).toBe(false);
    expect(hierarchyOf(graphOf(many, { "layer/n0": [0, 0] })).startsOpen).toBe(true);
  });
});

describe("cells", () => {
  test.each(["3\t2\r\n", "3\n2", "3,2,1", "3;2", "3 2", "[3]"])("%j replaces the grid", (text) => {
    expect(isTable(text)).toBe(true);
  });

  test.each(["3", "-1.5\r\n", "1,5"])("%j goes into one cell", (text) => {
    expect(isTable(text)).toBe(false);
  });

  test("a grid grows by zeros", () => {
    expect(resized([["1", "2"]], 2, 1)).toEqual([["1"], ["0"]]);
  });
});

describe("matching", () => {
  const entry = (op: string, help: string, ...aliases: string[]) => ({
    ...{ op, help, aliases },
    ...{ family: "", inputs: [] },
  });
  const entries = [
    entry("AddN", "The sum of a list."),
    entry("Cumsum", "Running totals."),
    entry("Sum", "Adds along axes."),
    entry("RealDiv", "x over y.", "divide", "/"),
  ];

  test("a name beats a part of one, which beats a line of help", () => {
    const found = (query: string) => matchingOps(entries, query).map(({ op }) => op);
    expect(found("sum")).toEqual(["Sum", "Cumsum", "AddN"]);
    expect([found("/"), found("div"), found("nothing")]).toEqual([["RealDiv"], ["RealDiv"], []]);
  });

  test("a tensor's exact name comes first, and a node is not offered to itself", () => {
    const graph = graphOf(["A Const", "a Placeholder", "Abs Abs A", "y MatMul - -"]);
    const found = (query: string) => matchingTensors(graph, "y", query).map(({ tensor }) => tensor);
    expect([found("A"), found("")]).toEqual([
      ["A", "a", "Abs"],
      ["Abs", "a", "A"],
    ]);
  });
});

describe("a tidy drawing", () => {
  const variable = ["v VariableV2", "v/Assign/value Const", "v/Assign Assign v v/Assign/value"];

  test("an initialiser is tucked in beside its variable, unless something else reads it", () => {
    const beside = (lines: string[]) => drawn(graphOf(lines)).drawing.nodes.map((it) => it.beside);
    expect(beside(variable)).toEqual([undefined, "v", "v"]);
    expect(beside([...variable, "y Neg v/Assign"])).not.toContain("v");
  });

  test("a card that has grown over its neighbour pushes it aside", () => {
    const { box } = drawn(graphOf(["a Const", "b Const"], { a: [0, 0], b: [60, 0] }));
    expect(box("a").x).toBe(0);
    expect(overlaps(box("a"), box("b"))).toBe(false);
  });

  test("the power iteration has no crossing edges", () => {
    const lines = ["A Const", "x Placeholder", "y MatMul A x", "m Mul y x", "s Square y"];
    expect(crossings(drawn(graphOf([...lines, "r Sqrt s", "u RealDiv y r"])).layout)).toBe(0);
  });
});
