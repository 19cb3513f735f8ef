/** What the canvas shows: which scopes are open, whose lineage is kept, and where the cursor is. */
import { useMemo, useState } from "react";

import type { GraphDocument } from "../documents";
import { drawingOf, hierarchyOf } from "./folding";
import { layOut, type Structure } from "./layout";
import { measure } from "./lettering";
import { layOutWired, type Positions } from "./placing";
import { edgesByPort, type Wiring, wiringOf } from "./ports";
import { type Kin, lineage } from "./queries";
import type { Sight } from "./useViewport";

export interface Only {
  name: string;
  kin: Kin;
}

/** `dragged` are the positions of cards that Python has yet to hear of. */
export function useDrawing(graph: GraphDocument, selection: string[], dragged?: Positions) {
  const [toggled, setToggled] = useState<ReadonlySet<string>>(new Set());
  const [wanted, setOnly] = useState<Only | null>(null);
  const only = useMemo(
    () => (wanted && graph.nodes.some(({ name }) => name === wanted.name) ? wanted : null),
    [graph, wanted],
  );
  const hierarchy = useMemo(() => {
    const found = only
      ? hierarchyOf(lineage(graph, only.name, only.kin), true)
      : hierarchyOf(graph);
    return found.startsOpen ? { ...found, edges: edgesByPort(found) } : found;
  }, [graph, only]);
  const wired = hierarchy.startsOpen;
  const drawing = useMemo(() => drawingOf(hierarchy, toggled), [hierarchy, toggled]);

  // Laid out again only when the structure changes, and not for a new device or shape.
  const structure = useMemo(
    () =>
      JSON.stringify({
        nodes: measure(drawing.nodes, wired),
        edges: drawing.edges.map(({ source, target }) => ({ source, target })),
      }),
    [drawing, wired],
  );
  const folds = hierarchy.members.size > 0;
  const wiring = useMemo(() => (wired ? JSON.stringify(wiringOf(drawing)) : ""), [drawing, wired]);
  const layout = useMemo(() => {
    const parts = JSON.parse(structure) as Structure;
    if (!wiring) return layOut(parts, folds);
    const { ends, positions } = JSON.parse(wiring) as Wiring;
    return layOutWired(parts, ends, new Map([...positions, ...(dragged ?? [])]), !!dragged);
  }, [structure, folds, wiring, dragged]);

  // The cursor is on a card or a frame. It follows the selection, whoever changes that.
  const current = selection.at(-1);
  const mark = `${selection.length} ${current}`;
  const [cursor, setCursor] = useState<{ sight?: Sight; mark?: string; reveal?: boolean }>({});
  if (cursor.mark !== mark) {
    const sight = current === undefined ? undefined : { name: drawing.cardOf.get(current) ?? "" };
    setCursor({ mark, sight, reveal: selection.length === 1 });
  } else if (cursor.reveal && current !== undefined) {
    const scopes = hierarchy.scopesOf.get(current);
    if (!scopes && only) setOnly(null);
    else {
      const folded = scopes?.filter((scope) => toggled.has(scope) === wired) ?? [];
      if (folded.length > 0) setToggled(flipped(toggled, folded));
      setCursor({ mark, sight: { name: current } });
    }
  }

  return {
    hierarchy,
    drawing,
    layout,
    only,
    /** The graph is shown whole, and its cards have ports. */
    wired,
    sight: cursor.sight,
    /** Puts the cursor on a card, for the selection that is about to be made. */
    pointAt: (name: string, next: string[]) => {
      setCursor({ mark: `${next.length} ${next.at(-1)}`, sight: { name } });
    },
    /** Opens the scopes around the selected node, even if it has been selected for a while. */
    reveal: () => setCursor({ mark, reveal: true }),
    showOnly: (next: Only | null) => {
      setOnly(next);
      setCursor({ mark, reveal: selection.length === 1 });
    },
    toggle: (scope: string) => {
      setToggled(flipped(toggled, [scope]));
      setCursor({ mark, sight: { name: scope } });
    },
    foldAll: () => {
      setToggled(new Set(wired ? hierarchy.members.keys() : []));
      setCursor({ mark });
    },
  };
}

function flipped(toggled: ReadonlySet<string>, scopes: string[]): Set<string> {
  const next = new Set(toggled);
  for (const scope of scopes) if (!next.delete(scope)) next.add(scope);
  return next;
}
