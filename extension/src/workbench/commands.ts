import type { CompareCommand } from "../compare/documents";
import type { DebugCommand } from "../debug/documents";
import type { Form } from "../documents";
import type { EditorCommand } from "../editor/protocol";
import type { FindingsCommand } from "../findings/documents";
import type { PredictionCommand } from "../prediction/documents";

/** What the Workbench asks of its host. Python carries these out, and answers with new documents. */
export type Command =
  | DebugCommand
  | EditorCommand
  | CompareCommand
  | FindingsCommand
  | PredictionCommand
  | { type: "run"; steps: number }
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
