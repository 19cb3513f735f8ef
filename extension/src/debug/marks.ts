/** The debugger's words on the canvas's cards. `debug.css` colours them. */
import { useMemo } from "react";

import type { DebugDocument } from "../documents";

type Tags = Map<string, string[]>;

function withDebugTags(tags: Tags, debug: DebugDocument | undefined): Tags {
  if (!debug?.active) return tags;
  const { order = [], ran = 0, at, breakpoints = [], nan = [], infinite = [] } = debug;
  const all = new Map(tags);
  const wearers = {
    pending: order.slice(ran).filter((name) => name !== at),
    break: breakpoints,
    inf: infinite,
    NaN: nan,
    paused: at ? [at] : [],
  };
  for (const [tag, names] of Object.entries(wearers))
    for (const name of names) all.set(name, [...(all.get(name) ?? []), tag]);
  return all;
}

export function useDebugTags(tags: Tags, debug: DebugDocument | undefined): Tags {
  return useMemo(() => withDebugTags(tags, debug), [tags, debug]);
}
