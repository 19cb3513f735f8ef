/**
 * What the editor says to Python. `workbench/jupyter/editor/` is the other end.
 * Python carries out an edit whole or not at all, and answers with new documents.
 */

import type { Position } from "../documents";

export type Edit =
  /** `op` is an entry of the palette. `source` is a tensor for its first free input. */
  | { kind: "add"; op: string; name?: string; position?: Position; source?: string }
  /**
   * `source` is a tensor, and replaces what the port had. A null port makes a control edge.
   * `from` is the port that the edge was dragged away from, which is freed in the same edit.
   */
  | {
      kind: "connect";
      source: string;
      target: string;
      port: number | null;
      from?: { target: string; port: number };
    }
  /** With a null port, `source` names the control edge. */
  | { kind: "disconnect"; target: string; port: number | null; source?: string }
  /** `text` is what was typed or chosen; "true" or "false" for a flag. */
  | { kind: "set_attr"; node: string; attr: string; text: string }
  /** The cells of a grid. The value keeps its rank while they fit it, and else is a matrix. */
  | { kind: "set_cells"; node: string; cells: string[][] }
  /** A number, or a list such as "[[3, 2], [-1, 0]]". */
  | { kind: "set_value" | "paste_value"; node: string; text: string }
  /** Forgets what was refused for an attr, or for "value". */
  | { kind: "take_back"; node: string; attr: string }
  /** `shape` as typed: "100, 100" or "100×100". */
  | { kind: "generate"; node: string; generator: string; shape: string; seed?: number }
  /** `node` may also be a scope. What is named inside it follows. */
  | { kind: "rename"; node: string; name: string }
  | { kind: "remove"; nodes: string[] }
  /** `offset` is how far the copies are from those originals that have a position. */
  | { kind: "duplicate"; nodes: string[]; offset?: Position }
  /** Without a `scope`, a free name is chosen. */
  | { kind: "group"; nodes: string[]; scope?: string }
  | { kind: "ungroup"; scope: string }
  | { kind: "move"; positions: Record<string, Position> }
  /** Forgets every position. */
  | { kind: "tidy" }
  | { kind: "undo" }
  | { kind: "redo" }
  /** Replaces the graph's nodes. It can be undone. */
  | { kind: "gallery"; name: string };

interface Circumstances {
  /** Gives other nodes the positions at which they are drawn, in the same undo step. */
  pin?: Record<string, Position>;
  /** It counts the page's edits. */
  ticket: number;
  /** The last ticket whose answer the page had. The edit's names are those of that time. */
  seen: number;
}

export type EditorCommand =
  | { type: "edit"; edit: Edit & Circumstances }
  /** Answered by the message `{ type: "palette", palette: PaletteDocument }`, not by a trait. */
  | { type: "palette" }
  /** The `editor` document holds this node's form from now on, and keeps it up to date. */
  | { type: "form"; node: string | null };
