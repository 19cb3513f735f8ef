/** Where the canvas looks. It fits the graph until the user moves it, or asks to see something. */
import type { Viewport } from "@xyflow/react";
import { useMemo, useState } from "react";

import { centreOf, type Point, type Size } from "./geometry";
import type { Layout } from "./layout";
import { fitted, READING_ZOOM, showing, smallestZoom, visibleArea } from "./viewport";

/** A card or frame to bring into sight. Each new object is a new request. */
export interface Sight {
  name: string;
}

export const LARGEST_ZOOM = 2.5;
const SMALLEST_WHOLE_ZOOM = 0.4; // a graph that needs less opens on its beginning

export function useViewport(layout: Layout, size: Size, sight: Sight | undefined) {
  const [moved, setMoved] = useState<{ layout: Layout; viewport: Viewport } | null>(null);
  const [seen, setSeen] = useState<{ layout: Layout; sight?: Sight }>({ layout });
  const first = useMemo(
    () => fitted(layout, size, SMALLEST_WHOLE_ZOOM, READING_ZOOM),
    [layout, size],
  );
  const viewport = moved?.layout === layout ? moved.viewport : first;
  const setViewport = (next: Viewport) => {
    const changed = next.x !== viewport.x || next.y !== viewport.y || next.zoom !== viewport.zoom;
    if (changed) setMoved({ layout, viewport: next });
  };
  const centreOn = ({ x, y }: Point, zoom = viewport.zoom) =>
    setViewport({ x: size.width / 2 - x * zoom, y: size.height / 2 - y * zoom, zoom });

  if ((seen.sight !== sight || seen.layout !== layout) && size.width > 0) {
    setSeen({ layout, sight });
    if (sight && layout.boxes.has(sight.name)) {
      setViewport(showing(layout, sight.name, size, viewport, seen.layout !== layout));
    }
  }

  const area = visibleArea(viewport, size);
  const zoomBy = (factor: number) => {
    const zoom = Math.min(Math.max(viewport.zoom * factor, smallestZoom(layout)), LARGEST_ZOOM);
    centreOn(centreOf(area), zoom);
  };
  const fit = () => setViewport(fitted(layout, size, smallestZoom(layout)));
  return { viewport, area, setViewport, centreOn, zoomBy, fit };
}
