/** Sends edits to Python, and follows its answers. The page never changes a graph itself. */
import { createContext, useEffect, useRef, useState } from "react";

import type { EditorDocument, GraphDocument, PaletteDocument } from "../documents";
import type { Point } from "../graph/geometry";
import type { Positions } from "../graph/placing";
import { useScene } from "../graph/useScene";
import type { Selecting } from "../selection";
import { changes, cornersOf } from "./positions";
import type { Edit, EditorCommand } from "./protocol";

export interface EditingProps extends Selecting {
  graph: GraphDocument;
  editor: EditorDocument;
  palette?: PaletteDocument | null;
  send: (command: EditorCommand) => void;
}

/** What a list over the canvas is asking the user to pick. */
export type Question =
  | { about: "op"; at?: Point; source?: string }
  /** `ports` are asked about in turn. Null is for a control input. */
  | { about: "input"; target: string; ports: (number | null)[] };

export type Editing = ReturnType<typeof useEditing>;

/** For the forms in the side panel. Null where the graph cannot be edited. */
export const EditingContext = createContext<Pick<Editing, "editor" | "edit" | "ask"> | null>(null);

/** After one of these the layout would move every card, so they are first pinned where they are. */
const PINNING: Edit["kind"][] = ["add", "connect", "disconnect", "remove", "duplicate"];

let lastTicket = 0; // of all the views in the page, since several may show one editor

function nextTicket({ answered }: EditorDocument): number {
  return (lastTicket = Math.max(lastTicket, answered) + 1);
}

export function useEditing({ graph, editor, selection, onSelect, send }: EditingProps) {
  const { revision } = editor;
  // Dropped cards stay where they were dropped until Python answers.
  const [drag, setDrag] = useState<{ corners: Positions; droppedAt?: number } | null>(null);
  if (drag?.droppedAt !== undefined && drag.droppedAt !== revision) setDrag(null);
  const scene = useScene(graph, selection, drag?.corners);
  const { drawing, layout, wired } = scene.shown;
  const [question, ask] = useState<Question | null>(null);
  const [dismissed, setDismissed] = useState(revision);

  // What this page's edits make is selected.
  const sent = useRef<number | null>(null); // the revision that was last looked at
  useEffect(() => {
    if (sent.current === null || sent.current === editor.revision) return;
    sent.current = editor.revision;
    if (editor.made.length > 0) onSelect(editor.made);
  }, [editor, onSelect]);

  const formOf = selection.length === 1 ? selection[0]! : null;
  const lacking = editor.form === null; // also after Python has made another node of the selected name
  useEffect(() => {
    if (formOf !== null) send({ type: "form", node: formOf });
  }, [send, formOf, lacking]);

  /** Returns its ticket. */
  function edit(change: Edit): number {
    const pinning = wired && PINNING.includes(change.kind);
    if (pinning) scene.view.hold();
    if (change.kind === "gallery") scene.view.release();
    sent.current = revision;
    const pin = pinning ? changes(drawing, cornersOf(drawing, layout)) : undefined;
    const ticket = nextTicket(editor);
    send({ type: "edit", edit: { ...change, pin, ticket, seen: editor.answered } });
    return ticket;
  }

  return {
    editor,
    scene,
    edit,
    question,
    ask,
    refusal: dismissed === revision ? null : editor.refusal,
    dismiss: () => setDismissed(revision),
    /** Draws the cards at `corners`, or back at their positions. */
    dragTo: (corners: Positions | null) => setDrag(corners && { corners }),
    dropAt: (corners: Positions) => {
      const positions = changes(drawing, corners);
      if (Object.keys(positions).length === 0) return setDrag(null);
      setDrag({ corners, droppedAt: revision });
      edit({ kind: "move", positions });
    },
  };
}

/** A key for a node's form that outlasts a rename, so that the form keeps the keyboard's place. */
export function useLastingKey(name: string | undefined, editor?: EditorDocument | null): number {
  const id = editor?.form && editor.form.node === name ? editor.form.id : undefined;
  const [last, setLast] = useState({ name, id, key: 0 });
  if (last.name === name && last.id === id) return last.key;
  const same = last.name === name || (id !== undefined && last.id === id);
  const next = { name, id, key: same ? last.key : last.key + 1 };
  setLast(next);
  return next.key;
}
