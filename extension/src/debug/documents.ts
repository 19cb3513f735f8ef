/** What `workbench/jupyter/widgets/debug_panel.py` sends and understands. */
import type { Versioned } from "../documents";

export interface Grid {
  /** In the array's own order. */
  cells: string[][];
  /** Each row's index. Empty if there is one row. */
  rows: string[];
}

export interface Heat {
  /** A letter for each cell: see `workbench/views/tensors.py`. */
  rows: string[];
  /** The values at the scale's two ends, and their levels. */
  scale: [string, string];
  levels: [number, number];
  note: string;
}

export interface TensorSummary {
  name: string;
  type: string;
  nan: number;
  infinite: number;
  /** A small tensor has this, and a large one the rest. */
  grid?: Grid;
  heat?: Heat;
  histogram?: number[];
  statistics?: [string, string][];
}

export interface DebugFrame {
  node: string;
  op: string;
  device: string;
  source: string | null;
  inputs: string[];
  outputs: string[];
  /** How many more tensors it has. */
  omitted: number;
  reason: string;
  /** The node whose infinity led to this one's NaN. */
  cause: string | null;
  /** In each tensor, the element that went into the first NaN. */
  marks: [string, number][];
}

export interface DebugDocument extends Versioned {
  active?: boolean;
  busy?: boolean;
  /** Counts the commands that have ended. */
  moves?: number;
  breakpoints?: string[];
  problem?: string | null;
  /** The step's nodes, of which the first `ran` have run. These come with the first command. */
  order?: string[];
  ran?: number;
  at?: string | null;
  /** From 0. It is `ahead` of the session's next step. */
  step?: number;
  ahead?: number;
  nan?: string[];
  infinite?: string[];
  note?: string;
  /** How this differs from the session's own step. */
  caveat?: string;
  /** The NaN was there before the step began. */
  inherited?: boolean;
  frames?: DebugFrame[];
  tensors?: TensorSummary[];
}

export type DebugCommand =
  | { type: "debug"; on: boolean }
  | { type: "debug_step" | "debug_resume" | "debug_stop" }
  | { type: "debug_find_nan"; steps: number; inf: boolean; reset?: boolean }
  | { type: "debug_break"; node: string; on: boolean }
  | { type: "debug_frame"; node: string };
