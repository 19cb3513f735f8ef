/** All that a canvas knows besides its graph: its size, what it shows, and where it looks. */
import { useSize } from "../controls";
import type { GraphDocument } from "../documents";
import type { Positions } from "./placing";
import { useDrawing } from "./useDrawing";
import { useViewport } from "./useViewport";

export type Scene = ReturnType<typeof useScene>;

export function useScene(graph: GraphDocument, selection: string[], dragged?: Positions) {
  const [frame, size] = useSize<HTMLDivElement>();
  const shown = useDrawing(graph, selection, dragged);
  return { frame, size, shown, view: useViewport(shown.layout, size, shown.sight) };
}
