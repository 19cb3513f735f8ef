/** The graph, laid out and coloured by device, time or memory. */
import { Background, ReactFlow, ViewportPortal } from "@xyflow/react";
import {
  type HTMLAttributes,
  type KeyboardEvent,
  type MouseEvent,
  type ReactNode,
  useId,
  useMemo,
} from "react";

import { ARROWS, Button, Empty, ZoomButtons } from "../controls";
import type { GraphDocument, Problem } from "../documents";
import { PictureMenu } from "../export/PictureMenu";
import { count } from "../format";
import { useLinks } from "../linked";
import { afterClick, type Selecting } from "../selection";
import { Card, type CardNode, Frames, Wire } from "./elements";
import type { Drawing, Item } from "./folding";
import { centreOf } from "./geometry";
import { COOL } from "./heat";
import { ColourBy, HeatLegend, useHeat } from "./ColourBy";
import { Lineage } from "./Lineage";
import { Minimap } from "./Minimap";
import { nameBearers, Outlines } from "./Outlines";
import { inletsOf } from "./ports";
import { Search } from "./Search";
import { type Scene, useScene } from "./useScene";
import { LARGEST_ZOOM } from "./useViewport";
import { onScreen, smallestZoom } from "./viewport";

export interface CanvasProps extends Selecting {
  graph: GraphDocument;
  problem?: Problem | null;
  tags?: Map<string, string[]>;
}

/** What the editor adds to a canvas. */
export interface Additions {
  /** To the left of the graph. */
  tools: ReactNode;
  /** Over the graph, in its coordinates. */
  sketch: ReactNode;
  /** Over the graph, in the page's. */
  overlay: ReactNode;
  /** For the surface. A key whose default they prevent is theirs. */
  handlers: HTMLAttributes<HTMLElement>;
}

const NODE_TYPES = { card: Card };
const PAGES: Record<string, number> = { PageDown: 0.8, PageUp: -0.8 };

export function Canvas(props: CanvasProps) {
  return <Board scene={useScene(props.graph, props.selection)} {...props} />;
}

/** A canvas whose scene is kept by its owner. */
export function Board(props: CanvasProps & { scene: Scene; additions?: Additions }) {
  const { graph, selection, onSelect, problem, tags, scene, additions } = props;
  const id = useId();
  const { frame, size, shown, view } = scene;
  const { drawing, layout, only, sight, wired } = shown;
  const { viewport, area, setViewport, centreOn, zoomBy, fit } = view;
  const visible = onScreen(drawing, layout, area);
  const selected = useMemo(
    () => new Set(selection.flatMap((name) => drawing.cardOf.get(name) ?? [])),
    [selection, drawing],
  );
  // The drawing of a pass has nodes of its own, of which a run says nothing.
  const links = useLinks();
  const linked = graph.nodes[0]?.origins ? null : links;
  const heat = useHeat(graph, drawing, linked);
  const highlight = linked?.highlight;
  const lit = useMemo(() => {
    const cards = new Set(highlight?.nodes.flatMap((name) => drawing.cardOf.get(name) ?? []));
    return cards.size > 0 ? cards : null;
  }, [highlight, drawing]);
  const clusterOf = useMemo(
    () => new Map(drawing.nodes.map(({ name, cluster }) => [name, cluster])),
    [drawing],
  );
  const folds = shown.hierarchy.members.size > 0;
  const scopeInView = drawing.nodes.some(({ name, members }) => members && visible.nodes.has(name));
  const anyOpen = drawing.nodes.some(({ open }) => open);
  const cursor = drawing.nodes.findIndex(({ name }) => name === sight?.name);

  // Cards keep their identity while the view moves, so that panning redraws none of them.
  const allCards = useMemo(() => {
    const [bearers, tagsOn] = [nameBearers(drawing), tagsOnCards(drawing, tags)];
    const faulty = drawing.cardOf.get(problem?.node ?? "");
    return drawing.nodes.map((node, index): CardNode => {
      const { x, y, width, height } = layout.boxes.get(node.name)!;
      const data = {
        node,
        device: graph.devices.find(({ name }) => name === node.device),
        elementId: `${id}-${index}`,
        selected: selected.has(node.name),
        atCursor: index === cursor,
        problem: problem && faulty === node.name ? problem.message : null,
        tags: [...(tagsOn.get(node.name) ?? [])],
        heat: heat.cards && (heat.cards.get(node.name) ?? COOL),
        lit: lit && !node.open ? lit.has(node.name) : null,
        namesCluster: bearers.has(node.name),
        inlets: wired ? inletsOf(node, drawing.nodes) : null,
      };
      const extent = { width, height: node.open ? 28 : height }; // an open scope's is its header
      return { id: node.name, type: "card", position: { x, y }, ...extent, data };
    });
  }, [graph, drawing, layout, id, selected, cursor, problem, tags, wired, heat.cards, lit]);
  const cards = allCards.filter((card) => visible.nodes.has(card.id));

  function select(item: Item, next: string[]) {
    shown.pointAt(item.name, next);
    onSelect(next);
  }

  function onClick(event: MouseEvent, item: Item) {
    const adding = event.shiftKey || event.ctrlKey || event.metaKey;
    if (item.members && !adding) shown.toggle(item.name);
    else select(item, afterClick(selection, namesOf(item), event));
  }

  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    additions?.handlers.onKeyDown?.(event);
    if (event.defaultPrevented) return;
    const { key } = event;
    const here = drawing.nodes[cursor];
    if (ARROWS[key] || key === "Home" || key === "End") {
      const stepped = cursor < 0 ? 0 : cursor + (ARROWS[key] ?? 0);
      const next =
        drawing.nodes[key === "Home" ? 0 : key === "End" ? allCards.length - 1 : stepped];
      if (next)
        select(next, [...new Set([...(event.shiftKey ? selection : []), ...namesOf(next)])]);
    } else if (key === "a" && (event.ctrlKey || event.metaKey)) {
      onSelect([...drawing.cardOf.keys()]);
    } else if (event.ctrlKey || event.metaKey) return;
    else if ((key === "Enter" || key === " ") && here?.members) shown.toggle(here.name);
    else if (key === "Backspace" && here?.parent) shown.toggle(here.parent);
    else if (key === "/")
      event.currentTarget.closest(".wb-canvas")?.querySelector("input")?.focus();
    else if (PAGES[key]) centreOn(centreOf({ ...area, y: area.y + PAGES[key] * area.height }));
    else if (key === "Escape") onSelect([]);
    else if (key === "+" || key === "=") zoomBy(1.25);
    else if (key === "-") zoomBy(0.8);
    else if (key === "0") fit();
    else return;
    event.preventDefault();
  }

  return (
    <div className="wb-canvas" data-direction={layout.direction} data-wired={wired || undefined}>
      {(graph.nodes.length > 0 || additions) && (
        <div className="wb-canvas-tools">
          <Search
            nodes={graph.nodes}
            onPick={(names) => {
              if (names.length === 1) shown.reveal();
              onSelect(names);
            }}
          />
          <Lineage selection={selection} only={only} onChange={shown.showOnly}>
            {folds && (
              <Button label="Fold all" tabIndex={-1} disabled={!anyOpen} onClick={shown.foldAll} />
            )}
          </Lineage>
          {linked && <ColourBy {...heat} />}
          <ZoomButtons
            of="the graph"
            onIn={() => zoomBy(1.25)}
            onOut={() => zoomBy(0.8)}
            onFit={fit}
          />
          <PictureMenu of="graph" subject={frame} />
        </div>
      )}
      {additions?.tools}
      <div className="wb-canvas-window" ref={frame}>
        <div
          className="wb-canvas-surface"
          role="listbox"
          aria-multiselectable
          aria-label="Graph. Arrow keys select nodes, Shift adds, and Enter opens or folds a scope."
          aria-activedescendant={cursor < 0 ? undefined : `${id}-${cursor}`}
          tabIndex={0}
          {...additions?.handlers}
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
              onNodeClick={(event, card) => onClick(event, card.data.node)}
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
                  <Frames cards={cards} layout={layout} />
                  <Outlines {...{ drawing, layout, clusterOf, visible }} />
                  {copiesLast(visible.edges, drawing).map((index) => {
                    const edge = drawing.edges[index]!;
                    const cluster = clusterOf.get(edge.source);
                    return (
                      <Wire
                        key={index}
                        edge={edge}
                        route={layout.routes[index]!}
                        direction={layout.direction}
                        fused={Boolean(cluster) && cluster === clusterOf.get(edge.target)}
                        lit={lit && lit.has(edge.source) && lit.has(edge.target)}
                        highlighted={selected.has(edge.source) || selected.has(edge.target)}
                      />
                    );
                  })}
                </svg>
                {additions?.sketch}
              </ViewportPortal>
            </ReactFlow>
          )}
        </div>
        {graph.nodes.length === 0 && !additions && (
          <Empty>
            This graph is empty. Nodes that you make in a <code>with graph:</code> block appear
            here.
          </Empty>
        )}
        {size.width > 0 && cards.length < allCards.length && (
          <Minimap
            items={drawing.nodes}
            devices={graph.devices}
            {...{ layout, selected, area }}
            onGo={centreOn}
          />
        )}
        {only ? (
          <p className="wb-canvas-note" role="status">
            <b>{only.name}</b> and its {count(drawing.cardOf.size - 1, only.kin.slice(0, -1))}.{" "}
            <button type="button" className="wb-link" onClick={() => shown.showOnly(null)}>
              Show all
            </button>
          </p>
        ) : (
          !anyOpen &&
          !layout.byHand &&
          (cards.length < allCards.length || folds) && (
            <p className="wb-canvas-note">
              {count(graph.nodes.length, "node")}.{" "}
              {scopeInView ? "Click a scope to open it." : "Drag to see more."}
            </p>
          )
        )}
        <HeatLegend {...heat} />
        {additions?.overlay}
      </div>
    </div>
  );
}

/** So that no other edge runs over a copy's label. */
function copiesLast(indices: number[], { edges }: Drawing): number[] {
  return indices.toSorted((a, b) => Number(edges[a]!.copies) - Number(edges[b]!.copies));
}

function namesOf({ name, members }: Item): string[] {
  return members?.map((member) => member.name) ?? [name];
}

/** A folded scope wears its nodes' tags, by their first words. */
function tagsOnCards({ cardOf }: Drawing, tags: CanvasProps["tags"]): Map<string, Set<string>> {
  const worn = new Map<string, Set<string>>();
  for (const [name, own] of tags ?? []) {
    const card = cardOf.get(name);
    if (card === undefined) continue;
    const words = card === name ? own : own.map((tag) => tag.split(" ")[0]!);
    worn.set(card, new Set([...(worn.get(card) ?? []), ...words]));
  }
  return worn;
}
