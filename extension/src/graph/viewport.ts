/** Which part of a layout is on screen. Only that part is drawn, however large the graph. */
import type { Viewport } from "@xyflow/react";

import { around, type Box, centreOf, overlaps, type Size } from "./geometry";
import type { Layout, Structure } from "./layout";

export const READING_ZOOM = 0.75;
const SMALLEST_LEGIBLE_ZOOM = 0.55;
const MARGIN = 14;
const MAX_EDGES = 400;

/** Zooming out stops where a screenful would be too many cards to draw quickly. */
export function smallestZoom(layout: Layout): number {
  return layout.boxes.size > 300 ? 0.35 : 0.1;
}

/** The whole graph, centred. If that takes a zoom below `smallest`, its beginning at `otherwise`. */
export function fitted(
  layout: Layout,
  size: Size,
  smallest: number,
  otherwise = smallest,
): Viewport {
  if (layout.boxes.size === 0) return { x: 0, y: 0, zoom: 1 };
  const fit = Math.min(
    (size.width - 2 * MARGIN) / layout.width,
    (size.height - 2 * MARGIN) / layout.height,
  );
  const zoom = fit < smallest ? otherwise : Math.min(fit, 1.15);
  const inner = (room: number) => (room - 2 * MARGIN) / zoom;
  const centre = centreOf(beginning(layout, inner(size.width), inner(size.height)));
  const offset = (room: number, start: number, extent: number, wanted: number) =>
    extent * zoom <= room - MARGIN
      ? (room - extent * zoom) / 2 - start * zoom
      : Math.min(
          Math.max(room / 2 - wanted * zoom, room - MARGIN - (start + extent) * zoom),
          MARGIN - start * zoom,
        );
  return {
    x: offset(size.width, layout.x, layout.width, centre.x),
    y: offset(size.height, layout.y, layout.height, centre.y),
    zoom,
  };
}

/** The box around the first card and as many others as there is room for, the nearest first. */
function beginning(layout: Layout, width: number, height: number): Box {
  const boxes = [...layout.boxes.values()];
  const { x, y } = boxes[0]!;
  const distance = (box: Box) => Math.hypot(box.x - x, box.y - y);
  const near = boxes.filter((box) => distance(box) <= width + height);
  let taken = { x, y, width: 0, height: 0 }; // a corner, since an open scope may not fit
  for (const box of near.sort((a, b) => distance(a) - distance(b))) {
    const both = around([taken, box]);
    if (both.width <= width && both.height <= height) taken = both;
  }
  return taken;
}

export function visibleArea({ x, y, zoom }: Viewport, size: Size): Box {
  return { x: -x / zoom, y: -y / zoom, width: size.width / zoom, height: size.height / zoom };
}

/**
 * A view with a card or a frame in it: `now`, if that will do. When the drawing is `rearranged`
 * around it, it must also be legible. Of a frame too large for that, the view is of its beginning.
 */
export function showing(
  layout: Layout,
  name: string,
  size: Size,
  now: Viewport,
  rearranged: boolean,
): Viewport {
  const box = layout.boxes.get(name)!;
  const area = visibleArea(now, size);
  const centre = centreOf(box);
  const whole = area.width >= layout.width && area.height >= layout.height;
  const inSight = overlaps({ ...centre, width: 0, height: 0 }, area);
  if (inSight && (!rearranged || (whole && now.zoom >= SMALLEST_LEGIBLE_ZOOM))) return now;

  const fit = Math.min(
    (size.width - 2 * MARGIN) / box.width,
    (size.height - 2 * MARGIN) / box.height,
  );
  const fits = fit >= SMALLEST_LEGIBLE_ZOOM;
  const zoom = !rearranged ? now.zoom : fits ? Math.min(fit, READING_ZOOM) : READING_ZOOM;
  if (fits)
    return { x: size.width / 2 - centre.x * zoom, y: size.height / 2 - centre.y * zoom, zoom };
  const inside = [...layout.boxes.values()].filter(
    (other) => other !== box && other.y > box.y && overlaps(other, box),
  );
  const first = inside.reduce((best, other) => (other.y < best.y ? other : best), inside[0] ?? box);
  const left = Math.min(
    centreOf(first).x - size.width / zoom / 2,
    box.x + box.width - size.width / zoom,
  );
  return { x: MARGIN - Math.max(left, box.x) * zoom, y: MARGIN - box.y * zoom, zoom };
}

/** The least move of the view that brings a box wholly into it, or at least its beginning. */
export function nudgedTo(box: Box, size: Size, now: Viewport): Viewport {
  const shift = (offset: number, room: number, start: number, extent: number) =>
    offset + start * now.zoom >= 0 && offset + (start + extent) * now.zoom <= room
      ? offset
      : Math.max(
          Math.min(offset, room - MARGIN - (start + extent) * now.zoom),
          MARGIN - start * now.zoom,
        );
  return {
    x: shift(now.x, size.width, box.x, box.width),
    y: shift(now.y, size.height, box.y, box.height),
    zoom: now.zoom,
  };
}

/** The nodes in an area, and the edges that have an end there or were routed through it. */
export function onScreen({ edges }: Pick<Structure, "edges">, layout: Layout, area: Box) {
  const nodes = new Set<string>();
  for (const [name, box] of layout.boxes) if (overlaps(box, area)) nodes.add(name);

  // A node can have thousands of edges. Those with more ends in view say more, so they go first.
  const byEndsInView: [number[], number[], number[]] = [[], [], []];
  edges.forEach(({ source, target }, index) => {
    const ends = Number(nodes.has(source)) + Number(nodes.has(target));
    const { points, style } = layout.routes[index]!;
    const [from, to] = [points[0]!, points.at(-1)!];
    const bounds = {
      x: Math.min(from.x, to.x),
      y: Math.min(from.y, to.y),
      width: Math.abs(to.x - from.x),
      height: Math.abs(to.y - from.y),
    };
    if (ends > 0 || (style !== "loose" && overlaps(bounds, area))) byEndsInView[ends]!.push(index);
  });
  const [passing, leaving, inside] = byEndsInView;
  return { nodes, edges: inside.concat(leaving, passing).slice(0, MAX_EDGES) };
}
