/** How a node and an edge look. */
import type { Node, NodeProps } from "@xyflow/react";
import { memo } from "react";

import { classes, painted } from "../controls";
import type { Device, GraphEdge, GraphNode } from "../documents";
import { formatBytes } from "../format";
import { curveThrough, type Direction, type Layout } from "./layout";
import { subtitleOf, titleOf } from "./lettering";

export type CardNode = Node<{
  node: GraphNode;
  device: Device | undefined;
  elementId: string;
  selected: boolean;
  problem: string | null;
  /** The node's parts in the step, such as "feed" and "fetch". */
  tags: string[];
  namesCluster: boolean;
}>;

export function Card({ data }: NodeProps<CardNode>) {
  const { node, device, elementId, selected, problem, tags, namesCluster } = data;
  const outcome = node.mark ?? node.fate;
  const where = node.pruned ? ", not needed by this step" : device ? ` on ${device.label}` : "";
  const description = [
    `${node.name}: ${node.op}${where}`,
    outcome,
    node.cluster && `in ${node.cluster}`,
  ]
    .filter(Boolean)
    .join(", ");
  return (
    <div
      id={elementId}
      role="option"
      aria-selected={selected}
      aria-label={description}
      title={problem ?? description}
      className={classes(
        "wb-card",
        node.literal !== null && "wb-literal",
        (node.pruned || node.fate) && "wb-idle",
        problem && "wb-faulty",
      )}
      style={painted(device)}
      data-node={node.name}
      data-device={node.device}
      data-mark={node.mark}
    >
      <span className="wb-card-name">{titleOf(node)}</span>
      <span className="wb-card-op">
        <span>{subtitleOf(node)}</span>
        <b>{device?.name}</b>
      </span>
      <span className="wb-card-tags">
        {problem && <i className="wb-tag-error">error</i>}
        {tags.map((tag) => (
          <i key={tag}>{tag}</i>
        ))}
        {outcome && node.literal === null && <i>{outcome}</i>}
      </span>
      {namesCluster && (
        <span className="wb-card-tags wb-cluster-tag">
          <i>{node.cluster}</i>
        </span>
      )}
    </div>
  );
}

interface WireProps {
  edge: GraphEdge;
  route: Layout["routes"][number];
  direction: Direction;
  /** It lies inside a cluster's outline. */
  fused: boolean;
  highlighted: boolean;
}

/** An edge shows its tensor's shape. One that crosses devices is dashed, and a copy shows its bytes. */
export const Wire = memo(function Wire({ edge, route, direction, fused, highlighted }: WireProps) {
  const size = edge.nbytes === null ? edge.shape : formatBytes(edge.nbytes);
  const label = edge.gone ? null : edge.copies ? `copy ${size}` : edge.shape;
  const tip = route.points.at(-1)!;
  const width = (label?.length ?? 0) * 6.4 + 10;
  return (
    <g
      className={classes(
        "wb-wire",
        edge.crosses && "wb-crossing",
        edge.copies && "wb-copy",
        edge.shape === null && "wb-control",
        fused && "wb-fused",
        edge.gone && "wb-gone",
        highlighted && "wb-highlighted",
      )}
    >
      <path d={curveThrough(route.points, direction)} />
      <polygon
        points="0,0 -6,-3.5 -6,3.5"
        transform={`translate(${tip.x},${tip.y}) rotate(${direction === "right" ? 0 : 90})`}
      />
      {label && (
        <g transform={`translate(${route.label.x},${route.label.y})`}>
          <rect x={-width / 2} y={-8} width={width} height={16} rx={8} />
          <text>{label}</text>
        </g>
      )}
    </g>
  );
});
