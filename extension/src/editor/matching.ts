/** Finding an op, or a tensor to connect, by what is typed. */
import type { GraphDocument, Output, PaletteEntry } from "../documents";

/** Those that hold every word. A whole name beats its beginning, which beats a line of help. */
function ranked<Thing>(
  things: Thing[],
  query: string,
  describe: (thing: Thing) => [names: string[], rest: string],
): Thing[] {
  const whole = query.trim().toLowerCase();
  if (!whole) return things;
  const ranks: Thing[][] = [[], [], [], [], [], []];
  for (const thing of things) {
    const [given, rest] = describe(thing);
    const names = given.map((name) => name.toLowerCase());
    const text = `${names.join(" ")} ${rest.toLowerCase()}`;
    if (!whole.split(/\s+/).every((word) => text.includes(word))) continue;
    const tests = [
      given[0] === query.trim(),
      names[0] === whole,
      names.includes(whole),
      names.some((name) => name.startsWith(whole)),
      names.some((name) => name.includes(whole)),
      true,
    ];
    ranks[tests.indexOf(true)]!.push(thing);
  }
  return ranks.flat();
}

export function matchingOps(entries: PaletteEntry[], query: string): PaletteEntry[] {
  const found = ranked(entries, query, ({ op, aliases, help }) => [[op, ...aliases], help]);
  return query.trim() ? [...new Map(found.map((entry) => [entry.op, entry])).values()] : found;
}

/** The newest come first, and unnamed constants last. */
export function matchingTensors({ nodes }: GraphDocument, target: string, query: string) {
  const others = nodes.filter(({ name }) => name !== target).reverse();
  const named = (wanted: boolean) => others.filter(({ literal }) => !literal === wanted);
  const outputs = [...named(true), ...named(false)].flatMap(({ op, outputs, unfinished }) =>
    outputs.map((output) => ({ ...output, op, type: unfinished ? "" : typeOf(output) })),
  );
  return ranked(outputs, query, ({ tensor, op }) => [[tensor], op]);
}

export function typeOf({ dtype, shape }: Output): string {
  return `${dtype} ${shape}`;
}
