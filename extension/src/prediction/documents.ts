/** What `workbench/jupyter/widgets/prediction_panel.py` sends, and is asked. Times are in nanoseconds. */
import type { Data, Layout } from "plotly.js";

import type { Device, TimelineDocument, Versioned } from "../documents";

export interface Predicted {
  time: number;
  usesGpu: boolean;
  assumptions: string[];
  /** Null if it has too many spans to send. */
  timeline: TimelineDocument | null;
}

export interface Measured {
  time: number;
  warmSteps: number;
  emulated: boolean;
  /** As a share of the measured time. Null if the two are not of the same thing. */
  error: number | null;
}

export interface Suggested {
  headline: string;
  method: string;
  moves: string[];
  time: number;
  alternatives: { name: string; time: number }[];
  groups: { nodes: string[]; names: string; device: Device; reason: string }[];
  moreGroups: number;
}

export interface Swept {
  verdicts: string[];
  assumptions: string[];
  figure: { data: Data[]; layout: Partial<Layout> };
  /** What the size is of. An output that was saved earlier has the varied axes' `length` instead. */
  varied?: string;
  length?: number;
}

export interface PredictionDocument extends Versioned {
  on: boolean;
  /** Null for the session's own devices. */
  gpu: string | null;
  gpus: string[];
  predicted: Predicted | null;
  /** Only while the latest run is of the step that was predicted. */
  measured: Measured | null;
  /** How far a search or a sweep has come, from 0 to 1, while there is one. */
  share: number | null;
  suggestion: Suggested | null;
  /** What a sweep could vary, once Sweep has been pressed, and the index of the one it last did. */
  axes?: string[];
  axis?: number | null;
  sweep: Swept | null;
  problem: string | null;
}

export type PredictionCommand =
  | { type: "prediction" }
  | { type: "predict"; on: boolean; gpu: string | null }
  | { type: "sweep"; axis?: number }
  | { type: "suggest" | "apply_suggestion" | "cancel_what_if" | "dismiss_what_if" };
