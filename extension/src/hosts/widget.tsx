/**
 * The views as a live Jupyter widget. Only this file and its loader know about widget models.
 *
 * A document named `graph` is the model's `_graph_document`, as JSON text. Commands go back as
 * custom messages.
 */
import type { AnyModel } from "@anywidget/types";
import type { ComponentType } from "react";
import { createRoot } from "react-dom/client";

import type { TimelineDocument, Versioned } from "../documents";
import { PowerIteration } from "../eigen/PowerIteration";
import { Frame } from "../Frame";
import { Canvas } from "../graph/Canvas";
import type { Selecting } from "../selection";
import { Timeline } from "../timeline/Timeline";
import { Workbench } from "../workbench/Workbench";

function LoneTimeline(props: Selecting & { timeline: TimelineDocument }) {
  return <Timeline empty="Set this widget's trace to the result of session.trace(…)." {...props} />;
}

const VIEWS: Record<string, [view: ComponentType<never>, documents: string[]]> = {
  canvas: [Canvas, ["graph"]],
  timeline: [LoneTimeline, ["timeline"]],
  workbench: [
    Workbench,
    ["graph", "signature", "progress", "timeline", "values", "passes", "code"],
  ],
  "power-iteration": [PowerIteration, ["matrix", "iteration"]],
};

/** Draws the model's view in `element`, and returns a function that takes it away again. */
export function mount(model: AnyModel, element: HTMLElement): () => void {
  const kind = model.get("_kind") as string;
  const [view, names] = VIEWS[kind]!;
  const View = view as ComponentType<Record<string, unknown>>;
  const root = createRoot(element);

  const onSelect = (nodes: string[]) => {
    model.set("selection", nodes);
    model.save_changes();
  };
  const send = (command: object, file?: ArrayBuffer) =>
    model.send(command, undefined, file && [file]);
  // A document keeps its identity until it changes, and with it all that the views derive from it.
  const parsed = new Map<string, { text: string; document: Versioned }>();
  const read = (name: string) => {
    const text = model.get(`_${name}_document`) as string;
    if (parsed.get(name)?.text !== text)
      parsed.set(name, { text, document: JSON.parse(text) as Versioned });
    return parsed.get(name)!.document;
  };
  const draw = () => {
    const documents = Object.fromEntries(names.map((name) => [name, read(name)]));
    const selection = model.get("selection") as unknown;
    root.render(
      <Frame view={kind} documents={Object.values(documents)}>
        <View {...documents} {...{ selection, onSelect, send }} />
      </Frame>,
    );
  };

  const events = ["change:selection", ...names.map((name) => `change:_${name}_document`)];
  for (const event of events) model.on(event, draw);
  draw();
  return () => {
    for (const event of events) model.off(event, draw);
    root.unmount();
  };
}
