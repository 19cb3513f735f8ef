import type { Form } from "../documents";
import type { EditorCommand } from "../editor/protocol";

export type DebugCommand =
  | { type: "debug"; on: boolean }
  | { type: "debug_step" | "debug_resume" | "debug_stop" }
  | { type: "debug_find_nan"; steps: number; inf: boolean; reset?: boolean }
  | { type: "debug_break"; node: string; on: boolean }
  | { type: "debug_frame"; node: string };

export type PredictionCommand =
  | { type: "prediction" }
  | { type: "predict"; on: boolean; gpu: string | null }
  | { type: "sweep"; axis?: number }
  | { type: "suggest" | "apply_suggestion" | "cancel_what_if" | "dismiss_what_if" };

/** What the Workbench asks of its host. Python carries these out, and answers with new documents. */
export type Command =
  | DebugCommand
  | EditorCommand
  | PredictionCommand
  | { type: "run"; steps: number }
  /** Null leaves the choice of a run to Python. */
  | { type: "compare"; before: number | null; after: number | null }
  | { type: "fix"; run: number; finding: number }
  | { type: "undo_fix" }
  | { type: "ops" }
  | { type: "roofline" }
  | { type: "stop" }
  | { type: "reset" }
  | { type: "take_back_work" | "open_work" | "discard_work" }
  | { type: "jit"; on: boolean }
  | { type: "passes"; stage: string | null }
  | { type: "code"; cluster: string | null; form: Form }
  | { type: "place"; nodes: string[]; device: string }
  | { type: "fetch"; tensor: string; wanted: boolean }
  | { type: "fetch_nothing" }
  | { type: "feed"; tensor: string; text: string }
  | { type: "unfeed"; tensor: string }
  | { type: "feed_back"; tensor: string; output: string | null };

export type Send = (command: Command) => void;
