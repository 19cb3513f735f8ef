/** How a node, a scope and an edge look. */
import type { Node, NodeProps } from "@xyflow/react";
import { type CSSProperties, memo } from "react";

import { classes, painted } from "../controls";
import type { Device } from "../documents";
import { formatBytes } from "../format";
import { type Item, pathOf, type DrawnEdge } from "./folding";
import { curveThrough, type Direction, type Point } from "./geometry";
import type { Heat } from "./heat";
import type { Layout, Route } from "./layout";
import { deviceOf, isPill, subtitleOf, titleOf } from "./lettering";
import { type Inlet, MAX_PORTS, portLabel, spread } from "./ports";

export type CardNode = Node<{
  node: Item;
  device: Device | undefined;
  elementId: string;
  selected: boolean;
  atCursor: boolean;
  problem: string | null;
  /** The node's parts in the step, such as "feed" and "fetch". */
  tags: string[];
  /** Null while cards are coloured by device. */
  heat: Heat | null;
  /** Whether it is part of the highlight. Null if there is none. */
  lit: boolean | null;
  namesCluster: boolean;
  /** Null if the graph is drawn without ports. */
  inlets: Inlet[] | null;
}>;

export function Card({ data }: NodeProps<CardNode>) {
  const { node, device, elementId, selected, atCursor, problem, tags, namesCluster, inlets } = data;
  const { heat, lit } = data;
  const needs = inlets?.filter(({ tensor, spare }) => tensor === null && !spare) ?? [];
  const flaw = !node.unfinished ? node.obstacle && "cannot run" : !node.waiting && "unfinished";
  const outcome = node.mark ?? node.fate;
  const where = node.unfinished
    ? ""
    : node.pruned
      ? ", not needed by this step"
      : device
        ? ` on ${device.label}`
        : "";
  const description = [
    node.members
      ? `${pathOf(node.name)}: ${node.open ? "open" : "folded"} scope of ${subtitleOf(node)}${where}`
      : `${node.name}: ${node.op}${where}`,
    flaw,
    needs.length > 0 && `needs ${needs.map(({ name }) => name).join(" and ")}`,
    outcome,
    heat?.label,
    lit && "highlighted",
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
      title={problem ?? (node.unfinished && node.obstacle ? node.obstacle : description)}
      className={classes(
        "wb-card",
        isPill(node) && "wb-literal",
        node.members && (node.open ? "wb-open" : "wb-folded"),
        atCursor && "wb-at-cursor",
        (node.pruned || node.fate) && "wb-idle",
        node.unfinished && !node.open && (node.waiting ? "wb-waiting" : "wb-unfinished"),
        inlets && inlets.length > 0 && "wb-has-inlets",
        problem && "wb-faulty",
      )}
      style={{ ...painted(device), "--heat": heat?.level } as CSSProperties}
      data-heat={heat && !node.open ? heat.label : undefined}
      data-lit={lit ?? undefined}
      data-node={node.members ? undefined : node.name}
      data-scope={node.members && pathOf(node.name)}
      data-device={node.device}
      data-mark={node.mark}
    >
      <span className="wb-card-name">{titleOf(node)}</span>
      <span className="wb-card-op">
        <span>{subtitleOf(node)}</span>
        <b>{deviceOf(node)}</b>
      </span>
      <span className="wb-card-tags">
        {problem && <i className="wb-tag-error">error</i>}
        {flaw && !problem && !isPill(node) && !node.open && needs.length === 0 && (
          <i className="wb-tag-obstacle">{flaw}</i>
        )}
        {tags.map((tag) => (
          <i key={tag} data-tag={tag}>
            {tag}
          </i>
        ))}
        {outcome && !isPill(node) && !node.open && <i>{outcome}</i>}
      </span>
      {heat?.label && !node.open && !isPill(node) && <i className="wb-heat-tag">{heat.label}</i>}
      {namesCluster && (
        <span className="wb-card-tags wb-cluster-tag">
          <i>{node.cluster}</i>
        </span>
      )}
      {inlets && !node.beside && <Ports node={node} inlets={inlets} />}
    </div>
  );
}

/** Named inputs along the top edge, and outputs along the bottom one. */
function Ports({ node, inlets }: { node: Item; inlets: Inlet[] }) {
  return (
    <>
      {inlets.map(({ index, name, tensor, spare, at }) => (
        <span
          key={index}
          className={classes("wb-inlet", tensor === null && (spare ? "wb-spare" : "wb-free"))}
          style={{ left: `${100 * at}%` }}
          title={spare ? "Another input" : `${name} ← ${tensor ?? "nothing yet"}`}
          data-port={index}
          data-port-name={name}
        >
          {portLabel(name)}
        </span>
      ))}
      {node.outputs.slice(0, MAX_PORTS).map(({ tensor, dtype, shape }, index, { length }) => (
        <span
          key={tensor}
          className="wb-outlet"
          style={{ left: `${100 * spread(index, length)}%` }}
          title={node.unfinished ? tensor : `${tensor}: ${dtype} ${shape}`}
          data-tensor={tensor}
        />
      ))}
    </>
  );
}

/** The frames of the open scopes among `cards`. They lie under the edges, and their headers above. */
export function Frames({ cards, layout }: { cards: CardNode[]; layout: Layout }) {
  return cards
    .filter(({ data }) => data.node.open)
    .map(({ id, data }) => (
      <rect
        key={id}
        className="wb-frame"
        style={painted(data.device)}
        rx={8}
        {...layout.boxes.get(id)}
      />
    ));
}

interface WireProps {
  edge: DrawnEdge;
  route: Route;
  direction: Direction;
  /** It lies inside a cluster's outline. */
  fused: boolean;
  highlighted: boolean;
  /** Whether both its ends are part of the highlight. Null if there is none. */
  lit: boolean | null;
}

/** An edge shows its tensor's shape. One that crosses devices is dashed, and a copy shows its bytes. */
export const Wire = memo(function Wire(props: WireProps) {
  const { edge, route, direction, fused, highlighted, lit } = props;
  const size = edge.nbytes === null ? edge.shape : formatBytes(edge.nbytes);
  const plain =
    edge.gone ||
    edge.again ||
    edge.shape === "?" ||
    route.style === "tucked" ||
    (route.style && !highlighted);
  const label = plain && !edge.copies ? null : edge.copies ? `copy ${size}` : edge.shape;
  const tip = route.points.at(-1)!;
  const width = (label?.length ?? 0) * 6.4 + 10;
  const [start] = route.points as [Point];
  const lean = tip.x - start.x;
  const side = fused ? undefined : route.labelSide;
  const aside = side ? side * (width / 2 + 4 + Math.abs(lean) / 4) : 0;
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
      data-route={route.style}
      data-lit={lit ?? undefined}
    >
      <path
        d={
          route.style === "tucked"
            ? `M${start.x},${start.y}L${tip.x},${tip.y}`
            : curveThrough(route.points, direction)
        }
      />
      <polygon
        points="0,0 -6,-3.5 -6,3.5"
        transform={`translate(${tip.x},${tip.y}) rotate(${direction === "right" ? 0 : 90})`}
      />
      {label && (
        <g transform={`translate(${route.label.x + aside},${route.label.y})`}>
          <rect x={-width / 2} y={-8} width={width} height={16} rx={8} />
          <text>{label}</text>
        </g>
      )}
    </g>
  );
});
