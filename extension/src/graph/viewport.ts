/** Which part of a layout is on screen. Only that part is drawn, however large the graph. */
import type { Viewport } from "@xyflow/react";

import type { Box, Layout, Structure } from "./layout";

export interface Size {
  width: number;
  height: number;
}

const MARGIN = 14;
const MOST_EDGES = 400;

/** Zooming out stops where a screenful would be too many cards to draw quickly. */
export function smallestZoom(layout: Layout): number {
  return layout.boxes.size > 300 ? 0.35 : 0.1;
}

/** The whole graph, centred. If that takes a zoom below `smallest`, its first node at `otherwise`. */
export function fitted(
  layout: Layout,
  size: Size,
  smallest: number,
  otherwise = smallest,
): Viewport {
  const fit = Math.min(
    (size.width - 2 * MARGIN) / layout.width,
    (size.height - 2 * MARGIN) / layout.height,
  );
  const zoom = fit < smallest ? otherwise : Math.min(fit, 1.15);
  const [first = { x: 0, y: 0 }] = layout.boxes.values();
  const offset = (room: number, extent: number, wanted: number) =>
    extent * zoom <= room - MARGIN
      ? (room - extent * zoom) / 2
      : Math.min(MARGIN, room / 3 - wanted * zoom);
  return {
    x: offset(size.width, layout.width, first.x),
    y: offset(size.height, layout.height, first.y),
    zoom,
  };
}

export function visibleArea({ x, y, zoom }: Viewport, size: Size): Box {
  return { x: -x / zoom, y: -y / zoom, width: size.width / zoom, height: size.height / zoom };
}

export function overlaps(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

/** The nodes in an area, and the edges that have an end there or pass through it. */
export function onScreen({ edges }: Pick<Structure, "edges">, layout: Layout, area: Box) {
  const nodes = new Set<string>();
  for (const [name, box] of layout.boxes) if (overlaps(box, area)) nodes.add(name);

  // A node can have thousands of edges. Those with more ends in view say more, so they go first.
  const byEndsInView: [number[], number[], number[]] = [[], [], []];
  edges.forEach(({ source, target }, index) => {
    const ends = Number(nodes.has(source)) + Number(nodes.has(target));
    const { points } = layout.routes[index]!;
    const [from, to] = [points[0]!, points.at(-1)!];
    const bounds = {
      x: Math.min(from.x, to.x),
      y: Math.min(from.y, to.y),
      width: Math.abs(to.x - from.x),
      height: Math.abs(to.y - from.y),
    };
    if (ends > 0 || overlaps(bounds, area)) byEndsInView[ends]!.push(index);
  });
  const [passing, leaving, inside] = byEndsInView;
  return { nodes, edges: inside.concat(leaving, passing).slice(0, MOST_EDGES) };
}
