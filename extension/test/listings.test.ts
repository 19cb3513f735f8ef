import { expect, test } from "vitest";

import { tokens } from "../src/compiler/listings";

const marked = (text: string) =>
  tokens(text, "graph")
    .filter(({ kind }) => kind !== "plain")
    .map(({ kind, text }) => `${kind} ${text}`);

test("a name is a string, whatever it holds", () => {
  const line = String.raw`with f("# as \" with", 'a"b'):  # left "out"`;
  expect(marked(line)).toEqual([
    "keyword with",
    String.raw`string "# as \" with"`,
    `string 'a"b'`,
    `comment # left "out"`,
  ]);
  const texts = tokens(line, "graph").map(({ text }) => text);
  expect(texts.join("")).toBe(line);
});

test("packed data is folded, and a long name is not", () => {
  const pieces = '\n    "AAA+"\n    "BB/B"\n    "CC=="\n)';
  expect(marked(`base64.b64decode(${pieces}`)).toEqual(["comment … 3 lines of data …"]);
  expect(marked(`name=(${pieces}`)).toHaveLength(3);
});
