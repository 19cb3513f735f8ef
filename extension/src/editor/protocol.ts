/**
 * What the editor says to Python, and what it is told. `workbench/_editor/` is the other
 * end. Python carries out an edit whole or not at all, and answers with new documents.
 */

import type { Problem, Versioned } from "../documents";

/** A node's top left corner on the canvas. Null leaves it to the layout. */
export type Position = [x: number, y: number];

export type Generator = "random" | "identity" | "range" | "zeros" | "ones";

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
  | { kind: "generate"; node: string; generator: Generator; shape: string; seed?: number }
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

export interface Port {
  /** Such as "a", or "values[1]" for an item of a list. */
  name: string;
  /** Null while nothing is connected. */
  tensor: string | null;
}

/** What each node of a Workbench's or an editor's `graph` document has besides. */
export interface EditableNode {
  position: Position | null;
  /** An edit names a port by its index here. */
  ports: Port[];
  /** It takes a list: connecting to port `ports.length` adds an item, and freeing one drops it. */
  grows: boolean;
  /**
   * It lacks an input or an attr, does not fit its inputs, or waits for a node that does.
   * `obstacle` says which. It still has outputs to connect, of dtype "unknown".
   */
  unfinished: boolean;
  /** It is unfinished only because one of its inputs is. */
  waiting: boolean;
}

/** What was typed for an attr or a value, and why the graph does not have it. */
export interface Refused {
  message: string;
  text?: string;
  cells?: string[][];
  /** Where in `cells` the fault is, if it is in one. */
  cell?: [row: number, column: number];
}

export interface Field {
  attr: string;
  /** A "choice" is one of `choices`. A "flag" is "true" or "false". */
  kind: "flag" | "choice" | "text";
  text: string;
  choices: string[];
  /** What to type, for the box's placeholder. */
  hint: string;
  refused?: Refused;
}

/** A constant's value, or a variable's first one. */
export interface ValueForm {
  /** Such as "2, 2": the generators' first suggestion. */
  shape: string;
  /** Null if it is too large for a grid. A scalar is one cell, and a vector one row. */
  cells: string[][] | null;
  /** As a list to type over. Empty if it is too large. */
  text: string;
  /** The most rows, and the most columns, that a grid has. */
  limit: number;
  generators: Generator[];
  refused?: Refused;
  /** What was left out of the table from which it was pasted. */
  note?: string;
}

export interface NodeForm {
  node: string;
  /** It stays the same when the node is renamed. */
  id: string;
  fields: Field[];
  value: ValueForm | null;
}

export interface EditorDocument extends Versioned {
  /** Rises with every edit, refused or not. */
  revision: number;
  /** The highest ticket so far. */
  answered: number;
  /** What Undo would take back, such as "add MatMul". Null if there is nothing. */
  undo: string | null;
  redo: string | null;
  /** Why the last edit was refused. */
  refusal: Problem | null;
  /** The nodes that the last edit made, to select. */
  made: string[];
  /** The nodes that the last edit renamed: new names by old. */
  renamed: Record<string, string>;
  gallery: { name: string; title: string; description: string }[];
  form: NodeForm | null;
}

export interface PaletteEntry {
  op: string;
  help: string;
  /** Other words to find it by, such as "divide" and "/". */
  aliases: string[];
  /** "Common" comes first, and entries of one family are together. */
  family: string;
  inputs: string[];
}

export interface PaletteDocument extends Versioned {
  entries: PaletteEntry[];
}
