/** The graph, laid out and coloured by device. */
import { Background, ReactFlow, type Viewport, ViewportPortal } from "@xyflow/react";
import { type KeyboardEvent, useId, useMemo, useState } from "react";

import { ARROWS, Empty, useSize, ZoomButtons } from "../controls";
import type { GraphDocument, Problem } from "../documents";
import { count } from "../format";
import { afterClick, type Selecting } from "../selection";
import { Card, type CardNode, Wire } from "./elements";
import { centreOf, type Layout, layOut, type Structure } from "./layout";
import { measure } from "./lettering";
import { nameBearers, Outlines } from "./Outlines";
import { fitted, onScreen, overlaps, type Size, smallestZoom, visibleArea } from "./viewport";

interface CanvasProps extends Selecting {
  graph: GraphDocument;
  problem?: Problem | null;
  tags?: Map<string, string[]>;
}

const NODE_TYPES = { card: Card };
const LARGEST_ZOOM = 2.5;
const SMALLEST_WHOLE_ZOOM = 0.4; // a graph that needs less opens on its beginning
const READING_ZOOM = 0.75;

export function Canvas({ graph, selection, onSelect, problem, tags }: CanvasProps) {
  const id = useId();
  const [frame, size] = useSize<HTMLDivElement>();
  const layout = useLayout(graph);
  const current = selection.at(-1);
  const { viewport, setViewport, zoomBy, fit } = useViewport(layout, size, current);
  const visible = onScreen(graph, layout, visibleArea(viewport, size));
  const selected = useMemo(() => new Set(selection), [selection]);
  const bearers = useMemo(() => nameBearers(graph), [graph]);
  const clusterOf = useMemo(
    () => new Map(graph.nodes.map(({ name, cluster }) => [name, cluster])),
    [graph],
  );
  const cursor = graph.nodes.findIndex(({ name }) => name === current);

  // Cards keep their identity while the view moves, so that panning redraws none of them.
  const allCards = useMemo(
    () =>
      graph.nodes.map((node, index): CardNode => {
        const { x, y, width, height } = layout.boxes.get(node.name)!;
        const data = {
          node,
          device: graph.devices.find(({ name }) => name === node.device),
          elementId: `${id}-${index}`,
          selected: selected.has(node.name),
          problem: problem?.node === node.name ? problem.message : null,
          tags: tags?.get(node.name) ?? [],
          namesCluster: bearers.has(node.name),
        };
        return { id: node.name, type: "card", position: { x, y }, width, height, data };
      }),
    [graph, layout, id, selected, problem, tags, bearers],
  );
  const cards = allCards.filter((card) => visible.nodes.has(card.id));

  function onKeyDown(event: KeyboardEvent) {
    const arrow = ARROWS[event.key];
    if (arrow) {
      const next = graph.nodes[cursor < 0 ? 0 : cursor + arrow]?.name;
      const kept = event.shiftKey ? selection.filter((name) => name !== next) : [];
      if (next !== undefined) onSelect([...kept, next]);
    } else if (event.key === "a" && (event.ctrlKey || event.metaKey)) {
      onSelect(graph.nodes.map(({ name }) => name));
    } else if (event.ctrlKey || event.metaKey) return;
    else if (event.key === "Escape") onSelect([]);
    else if (event.key === "+" || event.key === "=") zoomBy(1.25);
    else if (event.key === "-") zoomBy(0.8);
    else if (event.key === "0") fit();
    else return;
    event.preventDefault();
  }

  return (
    <div className="wb-canvas" ref={frame} data-direction={layout.direction}>
      <div
        className="wb-canvas-surface"
        role="listbox"
        aria-multiselectable
        aria-label="Graph. Arrow keys select nodes, and Shift adds to the selection."
        aria-activedescendant={cursor < 0 ? undefined : `${id}-${cursor}`}
        tabIndex={0}
        data-lm-suppress-shortcuts
        onKeyDown={onKeyDown}
        onPointerDown={(event) => event.currentTarget.focus({ preventScroll: true })}
      >
        {size.width > 0 && (
          <ReactFlow
            id={id}
            nodes={cards}
            nodeTypes={NODE_TYPES}
            viewport={viewport}
            onViewportChange={setViewport}
            minZoom={smallestZoom(layout)}
            maxZoom={LARGEST_ZOOM}
            onNodeClick={(event, card) => onSelect(afterClick(selection, [card.id], event))}
            onPaneClick={() => onSelect([])}
            nodesDraggable={false}
            nodesFocusable={false}
            elementsSelectable={false}
            paneDragThreshold={4}
            // The wheel scrolls the notebook, and React Flow's keys would act on every canvas.
            zoomOnScroll={false}
            zoomOnDoubleClick={false}
            preventScrolling={false}
            deleteKeyCode={null}
            selectionKeyCode={null}
            multiSelectionKeyCode={null}
            panActivationKeyCode={null}
          >
            <Background gap={18} size={1.6} />
            <ViewportPortal>
              <svg className="wb-wires" aria-hidden>
                <Outlines {...{ graph, layout, clusterOf, visible }} />
                {visible.edges.map((index) => {
                  const edge = graph.edges[index]!;
                  const cluster = clusterOf.get(edge.source);
                  return (
                    <Wire
                      key={index}
                      edge={edge}
                      route={layout.routes[index]!}
                      direction={layout.direction}
                      fused={Boolean(cluster) && cluster === clusterOf.get(edge.target)}
                      highlighted={selected.has(edge.source) || selected.has(edge.target)}
                    />
                  );
                })}
              </svg>
            </ViewportPortal>
          </ReactFlow>
        )}
      </div>
      {graph.nodes.length === 0 ? (
        <Empty>
          This graph is empty. Nodes that you make in a <code>with graph:</code> block appear here.
        </Empty>
      ) : (
        <div className="wb-canvas-tools">
          <ZoomButtons
            of="the graph"
            onIn={() => zoomBy(1.25)}
            onOut={() => zoomBy(0.8)}
            onFit={fit}
          />
          {cards.length < graph.nodes.length && (
            <span>
              {cards.length} of {count(graph.nodes.length, "node")} in view. Drag to see more.
            </span>
          )}
        </div>
      )}
    </div>
  );
}

/** The layout, computed again only when the structure changes. */
function useLayout({ nodes, edges }: GraphDocument): Layout {
  const structure = useMemo(
    () =>
      JSON.stringify({
        nodes: measure(nodes),
        edges: edges.map(({ source, target }) => ({ source, target })),
      }),
    [nodes, edges],
  );
  return useMemo(() => layOut(JSON.parse(structure) as Structure), [structure]);
}

/** Fits the graph until the user moves the view, and brings a newly selected node into sight. */
function useViewport(layout: Layout, size: Size, current: string | undefined) {
  const [moved, setMoved] = useState<{ layout: Layout; viewport: Viewport } | null>(null);
  const [revealed, setRevealed] = useState<string>();
  const first = useMemo(
    () => fitted(layout, size, SMALLEST_WHOLE_ZOOM, READING_ZOOM),
    [layout, size],
  );
  const viewport = moved?.layout === layout ? moved.viewport : first;
  const setViewport = (next: Viewport) => {
    const changed = next.x !== viewport.x || next.y !== viewport.y || next.zoom !== viewport.zoom;
    if (changed) setMoved({ layout, viewport: next });
  };
  const centreOn = (x: number, y: number, zoom: number) =>
    setViewport({ x: size.width / 2 - x * zoom, y: size.height / 2 - y * zoom, zoom });

  const area = visibleArea(viewport, size);
  if (current !== revealed && size.width > 0) {
    setRevealed(current);
    const box = current === undefined ? undefined : layout.boxes.get(current);
    if (box) {
      const centre = { ...centreOf(box), width: 0, height: 0 };
      if (!overlaps(centre, area)) centreOn(centre.x, centre.y, viewport.zoom);
    }
  }
  const zoomBy = (factor: number) => {
    const zoom = Math.min(Math.max(viewport.zoom * factor, smallestZoom(layout)), LARGEST_ZOOM);
    centreOn(area.x + area.width / 2, area.y + area.height / 2, zoom);
  };
  const fit = () => setViewport(fitted(layout, size, smallestZoom(layout)));
  return { viewport, setViewport, zoomBy, fit };
}
