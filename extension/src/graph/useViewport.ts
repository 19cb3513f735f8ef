/** Where the canvas looks. It fits the graph until the user moves it, or asks to see something. */
import type { Viewport } from "@xyflow/react";
import { useMemo, useState } from "react";

import { centreOf, grown, type Point, type Size } from "./geometry";
import type { Layout } from "./layout";
import { fitted, nudgedTo, READING_ZOOM, showing, smallestZoom, visibleArea } from "./viewport";

/** A card or frame to bring into sight. Each new object is a new request. */
export interface Sight {
  name: string;
}

/** Where the user left the view, and how wide the canvas was then. */
interface Moved {
  layout: Layout;
  viewport: Viewport;
  width: number;
}

export const LARGEST_ZOOM = 2.5;
const SMALLEST_WHOLE_ZOOM = 0.4; // a graph that needs less opens on its beginning

export function useViewport(layout: Layout, size: Size, sight: Sight | undefined) {
  const [moved, setMoved] = useState<Moved | null>(null);
  const [seen, setSeen] = useState<{ layout: Layout; sight?: Sight }>({ layout });
  const first = useMemo(
    () => fitted(layout, size, SMALLEST_WHOLE_ZOOM, READING_ZOOM),
    [layout, size],
  );
  // Moving or adding a card by hand changes the layout, and must not move the view under the hand.
  const kept = moved && (moved.layout === layout || layout.byHand) ? moved : null;
  const { width } = size;
  const viewport = useMemo(
    () => (kept ? { ...kept.viewport, x: kept.viewport.x + (width - kept.width) / 2 } : first),
    [kept, width, first],
  );
  const setViewport = (next: Viewport) => {
    const changed = next.x !== viewport.x || next.y !== viewport.y || next.zoom !== viewport.zoom;
    if (changed) setMoved({ layout, viewport: next, width });
  };
  const centreOn = ({ x, y }: Point, zoom = viewport.zoom) =>
    setViewport({ x: size.width / 2 - x * zoom, y: size.height / 2 - y * zoom, zoom });

  if ((seen.sight !== sight || seen.layout !== layout) && size.width > 0) {
    setSeen({ layout, sight });
    if (seen.layout !== layout && !layout.byHand) setMoved(null);
    const box = sight && layout.boxes.get(sight.name);
    if (box && !layout.byHand)
      setViewport(showing(layout, sight.name, size, viewport, seen.layout !== layout));
    else if (box && (seen.sight !== sight || !seen.layout.boxes.has(sight.name)))
      setViewport(nudgedTo(grown(box, 8), size, viewport));
  }

  const area = visibleArea(viewport, size);
  const zoomBy = (factor: number) => {
    const zoom = Math.min(Math.max(viewport.zoom * factor, smallestZoom(layout)), LARGEST_ZOOM);
    centreOn(centreOf(area), zoom);
  };
  const fit = () => setViewport(fitted(layout, size, smallestZoom(layout)));
  /** Keeps the view as it is through the edit that is about to be made. */
  const hold = () => setMoved({ layout, viewport, width });
  const release = () => setMoved(null);
  return { viewport, area, setViewport, centreOn, zoomBy, fit, hold, release };
}
