/**
 * The views as a live Jupyter widget. Only this file and its loader know about widget models.
 *
 * A document named `graph` is the model's `_graph_document`, as JSON text. One that is too large
 * to keep in every model comes when asked for, as the message `{type: "palette", palette}`.
 * Commands go back as custom messages.
 */
import type { AnyModel } from "@anywidget/types";
import { createRoot } from "react-dom/client";

import type { Kind, Versioned } from "../documents";
import { Frame } from "../Frame";
import { type Host, HostContext } from "../host";
import { NOTEBOOKS, page } from "./notebooks";
import { VIEWS } from "./views";

/** Draws the model's view in `element`, and returns a function that takes it away again. */
export function mount(model: AnyModel, element: HTMLElement): () => void {
  const kind = model.get("_kind") as Kind;
  const names = model.get("_document_names") as string[];
  const View = VIEWS[kind];
  const root = createRoot(element);
  const notebooks = page[NOTEBOOKS];
  const host: Host = {
    live: true,
    insertCell: notebooks && ((source) => notebooks.insertCell(element, source)),
  };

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
  const delivered: Record<string, unknown> = {};
  const draw = () => {
    const documents = Object.fromEntries(names.map((name) => [name, read(name)]));
    const selection = model.get("selection") as unknown;
    root.render(
      <HostContext value={host}>
        <Frame view={kind} documents={Object.values(documents)}>
          <View {...documents} {...delivered} {...{ selection, onSelect, send }} />
        </Frame>
      </HostContext>,
    );
  };
  const receive = (message: { type: string } & Record<string, unknown>) => {
    if (!(message.type in message)) return;
    delivered[message.type] = message[message.type];
    draw();
  };

  const events = ["change:selection", ...names.map((name) => `change:_${name}_document`)];
  for (const event of events) model.on(event, draw);
  model.on("msg:custom", receive);
  draw();
  return () => {
    for (const event of events) model.off(event, draw);
    model.off("msg:custom", receive);
    root.unmount();
  };
}
