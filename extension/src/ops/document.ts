/** What `workbench/views/ops.py` writes. Times are in nanoseconds. */
import type { Versioned } from "../documents";

export const GROUPINGS = {
  node: "Node",
  op: "Op type",
  scope: "Scope",
  device: "Device",
  line: "Source line",
};

export type Grouping = keyof typeof GROUPINGS;

export interface Row {
  name: string;
  kind: string;
  device: string;
  timing: string;
  calls: number;
  total: number;
  self: number;
  median: number;
  spread: number;
  share: number | null;
  nbytes: number;
  gbPerS: number | null;
  gflopPerS: number | null;
  /** Its spans' names, as indices into the document's. Null stands for any name. */
  names: number[] | null;
}

/** Why this trace cannot give that answer. */
export interface Refusal {
  refusal: string;
}

export interface Table extends Record<"warm" | "cold", { rows: Row[]; more: number }> {
  /** Whether a call is all of a row's work in one step, and not one span. */
  byStep?: boolean;
}

export interface Path {
  step: number;
  verdict: string;
  spans: [name: number, kind: string, device: string][];
}

/** Until a run has ended, it has none of these but `run`. */
export interface OpsDocument extends Versioned {
  run?: number;
  tables?: Record<Grouping, Table | Refusal>;
  path?: Path | Refusal;
  names?: string[];
}
