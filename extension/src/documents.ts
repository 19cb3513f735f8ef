/**
 * The JSON documents that the views draw. Python writes them, in `workbench/views/`.
 *
 * Every string in a document may come from a user, and is only ever shown as text.
 */
import type { MemoryRecord } from "./memory/documents";

import type { EditableNode } from "./editor/protocol";

export const VERSION = 2;

export interface Versioned {
  version: number;
}

export interface Device {
  /** The short name, such as "GPU:0", by which the rest of a document refers to it. */
  name: string;
  label: string;
  colour: string;
  emulated: boolean;
  /** Only where there are several tasks. The name is then like "task:1/GPU:0". */
  task?: number;
}

export interface Output {
  tensor: string;
  dtype: string;
  shape: string;
}

export interface GraphNode extends Partial<EditableNode> {
  name: string;
  op: string;
  /** The value of a small constant that nobody named, shown in place of its name. */
  literal: string | null;
  inputs: string[];
  outputs: Output[];
  attrs: Record<string, string>;
  requested: string;
  /** Why a node from a file can be drawn but not run. */
  obstacle: string | null;
  device: string | null;
  reason: string;
  /** The step does not need this node. */
  pruned: boolean;
  source: string | null;
  /** Why it has no work of its own left: "folded", "simplified" or "merged". */
  fate: string | null;
  changes: { stage: string; result: string; reason: string }[];
  /** The cluster inside whose outline it is drawn. */
  cluster: string | null;
  /** With the JIT on, why it is not one of a cluster's ops. */
  fusion: string;
  /** In the drawing of a pass: the user's nodes that it stands for, and what the pass did. */
  origins?: string[];
  mark?: Mark | null;
}

export type Mark = "added" | "removed" | "rewritten" | "rewired" | "in place";

export interface GraphEdge {
  source: string;
  target: string;
  /** Null for a control edge, which carries no tensor. */
  shape: string | null;
  crosses: boolean;
  /** The first edge that takes its tensor to another device. Later ones share its copy. */
  copies: boolean;
  nbytes: number | null;
  /** In the drawing of a pass: the pass removed it. */
  gone?: boolean;
  /** Worked out in the page, for a graph drawn with ports: the indices of those at its ends. */
  output?: number;
  port?: number;
  /** An earlier edge brings the same tensor to the same node, and has the label. */
  again?: boolean;
}

export interface GraphDocument extends Versioned {
  devices: Device[];
  /** In topological order, but for the cycles that a file may hold. */
  nodes: GraphNode[];
  edges: GraphEdge[];
  help: Record<string, string>;
  /** Those of its ops whose result has no memory of its own. Older outputs lack it. */
  views?: string[];
}

export interface Note {
  nodes: string[];
  result: string;
  reason: string;
}

export interface ScopedBuffer {
  name: string;
  device: string;
  dtype: string;
  /** Of all its fields, though `fields` may hold only the first. */
  count: number;
  nbytes: number;
  used: number;
  fields: { tensor: string; offset: number; nbytes: number }[];
}

export interface Stage {
  name: string;
  purpose: string;
  /** How to give it something to do. */
  hint: string;
  graph: GraphDocument;
  notes: Note[];
  moreNotes: number;
  buffers: ScopedBuffer[];
  moreBuffers: number;
}

export interface PassesDocument extends Versioned {
  stages: { name: string; counts: Partial<Record<Mark, number>> }[];
  shown: Stage | null;
}

export type Form = "graph" | "python" | "loops" | "llvm" | "assembly" | "cuda";

export interface CodeDocument extends Versioned {
  clusters: { name: string; size: number }[];
  /** There is a step, and so a plan to show. */
  planned?: boolean;
  /** Why the graph cannot be written as Python. */
  refusal?: string | null;
  shown: {
    /** Null for the plan. */
    cluster: string | null;
    form: Form;
    shapes: string[];
    text: string;
    moreLines: number;
  } | null;
}

export interface Lane {
  device: string;
  label: string;
  /** More than one if its spans nest or overlap. */
  rows: number;
}

/** What a span did, shared by all the spans that did the same. */
export interface Activity {
  lane: number;
  /** If it is empty, each span has its own in `names`, which also continues `detail`. */
  name: string;
  kind: string;
  detail: string;
  direction: string;
  nodes: string[];
  timing: string;
  nbytes: number | null;
  cold: boolean;
  /** For a tensor that crossed the network: the lane of the device that it left. */
  sender?: number;
}

export interface Step {
  step: number;
  start: number;
  end: number;
  cold: boolean;
}

export interface TimelineDocument extends Versioned {
  devices: Device[];
  lanes: Lane[];
  activities: Activity[];
  names: string[];
  steps: Step[];
  /** Columns, sorted by start. Times are nanoseconds since the first span began. */
  spans: {
    activity: number[];
    name: number[];
    row: number[];
    step: number[];
    start: number[];
    duration: number[];
    /** The span that queued each one, or -1. Absent if none was queued. */
    launch?: number[];
  };
  /** Absent if the trace does not know its buffers, as another program's does not. */
  memory?: MemoryRecord;
  /** What the times rest on, if they are predicted. */
  assumptions?: string[];
}

export interface Series {
  name: string;
  /** Null where the value is not finite. */
  points: (number | null)[];
}

export interface Value {
  tensor: string;
  node: string;
  type: string;
  /** The top left corner of the latest value. */
  cells: string[][];
  clipped: boolean;
  /** The cells at the last of `steps`: a line for each row. Older outputs lack them. */
  frames?: string[];
  /** Empty for a tensor whose history is not kept. */
  steps: number[];
  series: Series[];
}

export interface ValuesDocument extends Versioned {
  values: Value[];
}

export interface Feed {
  tensor: string;
  /** Empty when the value is missing, or too large to type. */
  text: string;
  /** Rises whenever the feed is set or refused. */
  revision: number;
  hint: string;
  /** The output that replaces this feed after every step. */
  follows: string | null;
}

export interface SignatureDocument extends Versioned {
  fetches: string[];
  /** The fetches that nobody chose: they last while nothing uses them. Older outputs lack it. */
  ends?: string[];
  feeds: Feed[];
}

export interface Problem {
  message: string;
  node: string | null;
}

export interface ProgressDocument extends Versioned {
  running: boolean;
  done: number;
  total: number;
  /** Steps run since the last reset. */
  steps: number;
  /** The number of the latest run, or 0 for none. Older outputs lack it. */
  run?: number;
  jit: boolean;
  /** Rises whenever the step is planned again. */
  revision: number;
  /** There is a step to explain: something is fetched, and planning it raised no error. */
  planned: boolean;
  /** What has changed since the last step. */
  outdated: string | null;
  problem: Problem | null;
}

/** Why these documents cannot be drawn, or null if they can. */
export function versionProblem(documents: Versioned[]): string | null {
  const other = documents.find(({ version }) => version !== VERSION);
  return other
    ? `This output has format version ${other.version}, but these views read version ${VERSION}. ` +
        "Restart the kernel and run the cell again."
    : null;
}
