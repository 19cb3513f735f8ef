/** An outline around each cluster. It hugs the cluster's nodes and edges, and so avoids the rest. */
import type { Drawing } from "./folding";
import { curveThrough } from "./geometry";
import type { Layout } from "./layout";
import { isPill } from "./lettering";

interface OutlinesProps {
  drawing: Drawing;
  layout: Layout;
  clusterOf: Map<string, string | null>;
  visible: { nodes: Set<string>; edges: number[] };
}

const CORNER = 8;
const PADDING = 7;
const BORDER = 1.5;
const AROUND_EDGES = { right: 30, down: 54 }; // room for their labels

export function Outlines({ drawing, layout, clusterOf, visible }: OutlinesProps) {
  const shapes = new Map<string, { cards: string; wires: string }>();
  const shapeOf = (cluster: string) =>
    shapes.get(cluster) ?? shapes.set(cluster, { cards: "", wires: "" }).get(cluster)!;
  for (const name of visible.nodes) {
    const cluster = clusterOf.get(name);
    if (!cluster) continue;
    const { x, y, width, height } = layout.boxes.get(name)!;
    const [across, down] = [width - 2 * CORNER, height - 2 * CORNER];
    shapeOf(cluster).cards += `M${x + CORNER},${y + CORNER}h${across}v${down}h${-across}z`;
  }
  for (const index of visible.edges) {
    const { source, target, port } = drawing.edges[index]!;
    const cluster = clusterOf.get(source);
    if (!cluster || cluster !== clusterOf.get(target) || layout.routes[index]!.style) continue;
    shapeOf(cluster).wires += curveThrough(layout.routes[index]!.points, layout.direction);
    if (port !== undefined) shapeOf(cluster).wires += `v${CORNER}`; // on from the port to its card
  }
  // Wide strokes under slightly narrower ones leave the edge of the shapes' union.
  return [...shapes].map(([cluster, { cards, wires }]) => (
    <g key={cluster} className="wb-outline" data-cluster={cluster}>
      {[0, 2 * BORDER].map((less) => (
        <g key={less}>
          <path d={cards} strokeWidth={2 * (CORNER + PADDING) - less} />
          <path d={wires} strokeWidth={AROUND_EDGES[layout.direction] - less} />
        </g>
      ))}
    </g>
  ));
}

/** The node that carries each cluster's name: its first that is drawn as a full card. */
export function nameBearers({ nodes }: Drawing): Set<string> {
  const first = new Map<string, string>();
  for (const item of nodes) {
    const { name, cluster, fate } = item;
    if (cluster !== null && !isPill(item) && !fate && !first.has(cluster)) first.set(cluster, name);
  }
  return new Set(first.values());
}
