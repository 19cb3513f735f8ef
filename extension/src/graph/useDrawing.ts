/** What the canvas shows: which scopes are open, whose lineage is kept, and where the cursor is. */
import { useMemo, useState } from "react";

import type { GraphDocument } from "../documents";
import { drawingOf, hierarchyOf } from "./folding";
import { layOut, type Structure } from "./layout";
import { measure } from "./lettering";
import { type Kin, lineage } from "./queries";
import type { Sight } from "./useViewport";

export interface Only {
  name: string;
  kin: Kin;
}

export function useDrawing(graph: GraphDocument, selection: string[]) {
  const [open, setOpen] = useState<ReadonlySet<string>>(new Set());
  const [wanted, setOnly] = useState<Only | null>(null);
  const only = useMemo(
    () => (wanted && graph.nodes.some(({ name }) => name === wanted.name) ? wanted : null),
    [graph, wanted],
  );
  const hierarchy = useMemo(
    () => hierarchyOf(only ? lineage(graph, only.name, only.kin) : graph),
    [graph, only],
  );
  const drawing = useMemo(() => drawingOf(hierarchy, open), [hierarchy, open]);

  // Laid out again only when the structure changes, and not for a new device or shape.
  const structure = useMemo(
    () =>
      JSON.stringify({
        nodes: measure(drawing.nodes),
        edges: drawing.edges.map(({ source, target }) => ({ source, target })),
      }),
    [drawing],
  );
  const folds = hierarchy.members.size > 0;
  const layout = useMemo(
    () => layOut(JSON.parse(structure) as Structure, folds),
    [structure, folds],
  );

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
      if (scopes?.some((scope) => !open.has(scope))) setOpen(new Set([...open, ...scopes]));
      setCursor({ mark, sight: { name: current } });
    }
  }

  return {
    hierarchy,
    drawing,
    layout,
    only,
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
      const next = new Set(open);
      if (!next.delete(scope)) next.add(scope);
      setOpen(next);
      setCursor({ mark, sight: { name: scope } });
    },
    foldAll: () => {
      setOpen(new Set());
      setCursor({ mark });
    },
  };
}
