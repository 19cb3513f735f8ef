/** The editor's commands, each with its button and its key. */
import type { KeyboardEvent } from "react";

import type { Icon } from "../controls";
import type { GraphDocument } from "../documents";
import { cardsOf, cornersOf, GRID, offsetOfCopies, shifted } from "./positions";
import type { Edit } from "./protocol";
import type { Editing } from "./useEditing";

export interface Action {
  label: string;
  /** Without one, it has no button. */
  icon?: Icon;
  /** As `keyOf` spells them. The first is shown in the button's tooltip. */
  keys: string[];
  /** Null while there is nothing for it to do. */
  run: (() => void) | null;
}

const NUDGES = { Left: [-1, 0], Right: [1, 0], Up: [0, -1], Down: [0, 1] } as const;

/** A Mac's Command key counts as Ctrl. */
export function keyOf({ key, ctrlKey, metaKey, altKey, shiftKey }: KeyboardEvent): string {
  const held = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && "Shift"];
  return [...held.filter(Boolean), key.length === 1 ? key.toUpperCase() : key].join("+");
}

export function actionsOf(editing: Editing, graph: GraphDocument, nodes: string[]): Action[] {
  const { editor, edit, ask, scene } = editing;
  const { drawing, layout, wired } = scene.shown;
  const when = (possible: unknown, change: Edit) => (possible ? () => edit(change) : null);
  const node = nodes.length === 1 ? graph.nodes.find(({ name }) => name === nodes[0]) : undefined;
  const all = [...(node?.ports ?? []).keys()];
  const free = all.filter((port) => node!.ports![port]!.tensor === null);
  const ports = free.length > 0 ? free : node?.grows ? [all.length] : all;

  const duplicate = () => {
    const offset = wired ? offsetOfCopies(drawing, layout, nodes) : undefined;
    edit({ kind: "duplicate", nodes, offset });
  };
  const nudges = Object.entries(NUDGES).map(([way, [x, y]]) => {
    const nudge = () => {
      const by = { x: 3 * GRID * x, y: 3 * GRID * y };
      scene.view.hold();
      editing.dropAt(shifted(cornersOf(drawing, layout), cardsOf(drawing, nodes), by));
    };
    const run = wired && nodes.length > 0 ? nudge : null;
    return { label: `Move ${way.toLowerCase()}`, keys: [`Alt+Arrow${way}`], run };
  });
  return [
    {
      label: `Undo ${editor.undo ?? ""}`.trim(),
      icon: "undo",
      keys: ["Ctrl+Z"],
      run: when(editor.undo, { kind: "undo" }),
    },
    {
      label: `Redo ${editor.redo ?? ""}`.trim(),
      icon: "redo",
      keys: ["Ctrl+Shift+Z", "Ctrl+Y"],
      run: when(editor.redo, { kind: "redo" }),
    },
    {
      label: "Duplicate",
      icon: "duplicate",
      keys: ["Ctrl+D"],
      run: nodes.length > 0 ? duplicate : null,
    },
    {
      label: "Group into a scope",
      icon: "group",
      keys: ["Ctrl+G"],
      run: when(nodes.length, { kind: "group", nodes }),
    },
    {
      label: "Delete",
      icon: "remove",
      keys: ["Delete", "Ctrl+Backspace"],
      run: when(nodes.length, { kind: "remove", nodes }),
    },
    {
      label: "Tidy the layout",
      icon: "tidy",
      keys: ["T"],
      run: when(layout.byHand, { kind: "tidy" }),
    },
    { label: "Add an op", keys: ["A"], run: () => ask({ about: "op" }) },
    {
      label: "Connect",
      keys: ["C"],
      run:
        node && ports.length > 0 ? () => ask({ about: "input", target: node.name, ports }) : null,
    },
    ...nudges,
  ];
}
