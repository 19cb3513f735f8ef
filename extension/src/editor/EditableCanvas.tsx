/** The canvas with the editor's tools: a rail of buttons, the palette, and what floats over it. */
import {
  type HTMLAttributes,
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useState,
} from "react";

import { Button, moveFocus } from "../controls";
import type { Position } from "../documents";
import { Board, type CanvasProps } from "../graph/Canvas";
import { curveThrough, type Point } from "../graph/geometry";
import { actionsOf, keyOf } from "./actions";
import { Gallery } from "./Gallery";
import { Picker } from "./Picker";
import { NEW_CARD, roomForNew } from "./positions";
import { opChoices, Popup } from "./Questions";
import { EditingContext, type EditingProps, useEditing } from "./useEditing";
import { type Sketch, useGestures } from "./useGestures";

const OP_TYPE = "application/x-dataflow-workbench-op";

/** `children` follow the canvas, and may edit its graph through `EditingContext`. */
export function EditableCanvas(props: EditingProps & CanvasProps & { children: ReactNode }) {
  const { graph, editor, palette, selection, send, children } = props;
  const editing = useEditing(props);
  const { scene, edit, ask, question, refusal } = editing;
  const [browsing, setBrowsing] = useState(graph.nodes.length === 0);
  const [boxing, setBoxing] = useState(false);
  const { sketch, pointOf, handlers: dragging } = useGestures(editing, props, boxing);
  const actions = actionsOf(editing, graph, selection);

  // It is asked for with the first focus, so that it is there before a quick typist's Enter.
  const [focused, setFocused] = useState(false);
  const wantsPalette = !palette && (browsing || focused);
  useEffect(() => {
    if (wantsPalette) send({ type: "palette" });
  }, [wantsPalette, send]);

  const nearby = (selector: string) =>
    scene.frame.current?.closest(".wb-stage")?.querySelector<HTMLElement>(selector);
  const focusSurface = () => nearby(".wb-canvas-surface")?.focus({ preventScroll: true });

  function add(op: string, at?: Point, source?: string) {
    const { layout, wired } = scene.shown;
    const isSource = palette?.entries.find((entry) => entry.op === op)?.inputs.length === 0;
    const after = selection.length === 1 ? layout.boxes.get(selection[0]!) : undefined;
    const position: Position = at
      ? [Math.round(at.x - NEW_CARD.width / 2), Math.round(at.y - NEW_CARD.height / 2)]
      : roomForNew(layout, scene.view.area, isSource, after);
    edit({ kind: "add", op, source, position: wired ? position : undefined });
    focusSurface();
  }

  function onKeyDown(event: KeyboardEvent) {
    const key = keyOf(event);
    const action = actions.find(({ keys }) => keys.includes(key));
    if (action) action.run?.();
    else if (key === "F2") nearby(".wb-name input")?.focus();
    else if (key === "Escape" && refusal) editing.dismiss();
    else return;
    event.preventDefault();
  }

  const dropping: HTMLAttributes<HTMLElement> = {
    onDragOver: (event) => {
      if (!event.dataTransfer.types.includes(OP_TYPE)) return;
      event.preventDefault();
      event.stopPropagation();
    },
    onDrop: (event) => {
      const op = event.dataTransfer.getData(OP_TYPE);
      if (!op) return;
      event.preventDefault();
      event.stopPropagation();
      add(op, pointOf(event));
    },
  };
  const handlers = {
    ...dragging,
    ...dropping,
    onKeyDown,
    onFocus: () => setFocused(true),
    "aria-description": "A adds an op, C connects the selected node, and F2 goes to its form.",
    "data-editing": boxing ? "boxing" : "",
  };

  const tools = (
    <>
      <div
        className="wb-rail"
        role="toolbar"
        aria-label="Edit the graph"
        aria-orientation="vertical"
        onKeyDown={(event) => {
          moveFocus(event);
          if (event.ctrlKey || event.metaKey) onKeyDown(event);
        }}
      >
        <Button
          compact
          icon="palette"
          label="Show the palette of ops"
          pressed={browsing}
          onClick={() => setBrowsing(!browsing)}
        />
        <Button
          compact
          icon="box"
          label="Select with a box"
          hint="Select with a box (Shift+drag)"
          tabIndex={-1}
          pressed={boxing}
          onClick={() => setBoxing(!boxing)}
        />
        {actions.map(
          ({ label, icon, keys, run }) =>
            icon && (
              <Button
                key={icon}
                compact
                {...{ icon, label }}
                hint={`${label} (${keys[0]})`}
                tabIndex={-1}
                disabled={!run}
                onClick={() => run?.()}
              />
            ),
        )}
      </div>
      {browsing && (
        <div className="wb-palette">
          <Picker
            label="Search the palette of ops"
            placeholder="Search the ops"
            choicesFor={opChoices(palette)}
            onPick={add}
            onDragStart={(event, op) => event.dataTransfer.setData(OP_TYPE, op)}
          />
        </div>
      )}
    </>
  );
  const overlay = (
    <>
      {graph.nodes.length === 0 && (
        <Gallery
          gallery={editor.gallery}
          handlers={dropping}
          onPick={(name) => {
            edit({ kind: "gallery", name });
            setBrowsing(false);
            focusSurface();
          }}
        />
      )}
      {refusal && (
        <div className="wb-refusal" data-no-picture>
          <p role="alert">{refusal.message}</p>
          <Button compact icon="close" label="Dismiss" onClick={editing.dismiss} />
        </div>
      )}
      {question && <Popup {...{ question, editing, graph, palette }} onAdd={add} />}
    </>
  );
  return (
    <EditingContext value={{ editor, edit, ask }}>
      <Board
        {...props}
        scene={scene}
        problem={refusal ?? props.problem}
        additions={{ tools, overlay, handlers, sketch: sketch && <Sketched sketch={sketch} /> }}
      />
      {children}
    </EditingContext>
  );
}

function Sketched({ sketch }: { sketch: Sketch }) {
  return (
    <svg className="wb-wires wb-sketch" aria-hidden>
      {"box" in sketch ? (
        <rect {...sketch.box} />
      ) : (
        <>
          <path d={curveThrough(sketch.wire, "down")} data-landed={sketch.landed} />
          {sketch.landed &&
            sketch.wire.map(({ x, y }, end) => <circle key={end} cx={x} cy={y} r={14} />)}
        </>
      )}
    </svg>
  );
}
