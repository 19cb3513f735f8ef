// Generated from workbench/views/documents/ by `make docs`. Do not edit.
/** Raise it with any change that the views of an earlier release would misread. */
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
  /** Only where there are several. The name is then like "task:1/GPU:0". */
  task?: number;
}
export interface Problem {
  message: string;
  node: string | null;
}
export const LEVELS = 12;
export const PALEST = "m";
export const NAN = "!";
export const INFINITE = "*";
export type ClusterState = "stopped" | "starting" | "running" | "stopping" | "stopping others";
export type IterationState = "ready" | "playing" | "paused" | "converged" | "failed";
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
  /** The fetches that nobody chose, kept while nothing reads them. */
  ends?: string[];
  feeds: Feed[];
}
export interface ProgressDocument extends Versioned {
  running: boolean;
  done: number;
  total: number;
  /** Steps run since the last reset. */
  steps: number;
  /** The number of the latest run, or 0 for none. */
  run?: number;
  jit: boolean;
  /** Rises whenever the step is planned again. */
  revision: number;
  /** Something is fetched, and planning it raised no error. */
  planned: boolean;
  /** What has changed since the last step. */
  outdated: string | null;
  problem: Problem | null;
}
export interface HandWorkDocument extends Versioned {
  /** The kernel knows which cell made the Workbench. */
  hasCell: boolean;
  edited: boolean;
  /** Kept edits have just been laid on a graph that code built. */
  restored: boolean;
  /** Kept edits wait for a graph that the code has not built. */
  waiting: boolean;
  /** How many other edited graphs the cell keeps. */
  aside: number;
  /** Why what the cell holds cannot be read. */
  unreadable: string | null;
  problem: string | null;
  /** The constants that the notebook cannot keep. */
  leftOut: string[];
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
  /** The cells at the last of `steps`, with a line for each row. */
  frames?: string[];
  /** Empty for a tensor whose history is not kept. */
  steps: number[];
  series: Series[];
}
export interface ValuesDocument extends Versioned {
  values: Value[];
}
export interface Grid {
  /** In the array's own order. */
  cells: string[][];
  /** Each row's index. Empty if there is one row. */
  rows: string[];
}
export interface HeatMap {
  /** A letter for each cell. */
  rows: string[];
  /** The values at the scale's two ends. */
  scale: [string, string];
  /** Their levels. */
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
  heat?: HeatMap;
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
  /** In each flattened tensor, the element behind the first NaN. */
  marks: [string, number][];
}
export interface DebugDocument extends Versioned {
  active?: boolean;
  busy?: boolean;
  /** Counts the commands that have ended. */
  moves?: number;
  breakpoints?: string[];
  problem?: string | null;
  /** The step's nodes, of which the first `ran` have run. */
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
export interface MatrixDocument extends Versioned {
  /** Exactly as it was typed, even if it was refused. So are the next two. */
  text: string;
  tol?: string;
  maxSteps?: string;
  /** What an empty `tol` stands for. */
  usualTol?: string;
  description: string;
  /** What was left out of a table. */
  note?: string;
  preset: string | null;
  presets: string[];
  devices: Device[];
  device: string;
  uploadLimit: number;
}
export interface IterationDocument extends Versioned {
  state: IterationState;
  /** Why the iteration ended. */
  verdict: string;
  /** Why the last input was refused, or a step failed. */
  problem: string | null;
  /** The last input was refused, so these steps are not of it. */
  refused?: boolean;
  steps: number[];
  /** Their real parts. */
  eigenvalues: (number | null)[];
  isComplex?: boolean;
  residuals: (number | null)[];
  estimate: string;
  /** For a real 2 by 2 matrix: the first vectors, and the last. */
  trail: number[][] | null;
}
export interface ClusterTask {
  number: number;
  address: string;
  alive: boolean;
  devices: Device[];
}
export interface ClusterSession {
  number: number;
  nodes: number;
  version?: number;
  steps: number;
}
export interface ClusterDocument extends Versioned {
  state: ClusterState;
  /** False in the display of a `wb.Cluster`, which cannot be started again. */
  startable: boolean;
  /** How many other local clusters this kernel is running. */
  others: number;
  problem: string | null;
  target: string | null;
  tasks: ClusterTask[];
  /** How many sessions are open. `sessions` has the newest of them. */
  total: number;
  sessions: ClusterSession[];
}
export interface DeviceStatus extends Device {
  /** Null if the server does not answer. */
  variableBytes: number | null;
}
export interface SessionStatus {
  number: number;
  /** The notebook's variables that hold it. */
  names: string[];
  nodes: number;
  jit: boolean;
  constantBytes: number;
  /** The server's address, for a session that runs outside the kernel. */
  target: string | null;
  devices: DeviceStatus[];
}
export interface StatusDocument extends Versioned {
  processBytes: number;
  /** How many sessions are open. `sessions` has the newest of them. */
  total: number;
  sessions: SessionStatus[];
}
export const DEEPEST_SCOPE = 24;
export const SHORTEST_SERIES = 12;
/** constants beside one node */
export const MAX_TUCKED = 3;
/** A node's top left corner on the canvas. */
export type Position = [number, number];
export type Mark = "added" | "removed" | "rewritten" | "rewired" | "in place";
export type Form = "graph" | "python" | "loops" | "llvm" | "assembly" | "cuda";
export interface Output {
  tensor: string;
  dtype: string;
  shape: string;
}
export interface Port {
  /** Such as "a", or "values[1]" for an item of a list. */
  name: string;
  /** Null while nothing is connected. */
  tensor: string | null;
}
export interface NodeChange {
  stage: string;
  result: string;
  reason: string;
}
export interface GraphNode {
  name: string;
  op: string;
  /** The value of a small constant that nobody named, shown as its name. */
  literal: string | null;
  inputs: string[];
  outputs: Output[];
  attrs: Record<string, string>;
  /** The device that it asks for. */
  requested: string;
  /** Why it can be drawn but not run. */
  obstacle: string | null;
  source: string | null;
  device: string | null;
  /** Why it is on that device. */
  reason: string;
  /** The step does not need it. */
  pruned: boolean;
  /** Why it has no work left: "folded", "simplified", "merged" or "replaced". */
  fate: string | null;
  changes: NodeChange[];
  /** The cluster inside whose outline it is drawn. */
  cluster: string | null;
  /** With the JIT on, why it is not one of a cluster's ops. */
  fusion: string;
  /** The user's nodes that it stands for. */
  origins?: string[];
  /** What the pass did to it. */
  mark?: Mark | null;
  /** Null leaves it to the layout. */
  position?: Position | null;
  /** An edit names a port by its index here. */
  ports?: Port[];
  /** It takes a list: connecting to the port after the last adds an item. */
  grows?: boolean;
  /** It lacks an input or an attr, or they do not fit. */
  unfinished?: boolean;
  /** It is unfinished only because one of its inputs is. */
  waiting?: boolean;
}
export interface GraphEdge {
  source: string;
  target: string;
  /** Null for a control edge, which carries no tensor. */
  shape: string | null;
  nbytes: number | null;
  /** Its ends are on different devices. */
  crosses: boolean;
  /** It is the first to take its tensor there. Later edges share its copy. */
  copies: boolean;
  /** In the drawing of a pass: the pass removed it. */
  gone?: boolean;
}
export interface GraphDocument extends Versioned {
  devices: Device[];
  /** In topological order, but for the cycles that a file may hold. */
  nodes: GraphNode[];
  edges: GraphEdge[];
  /** By op. */
  help: Record<string, string>;
  /** Those of its ops whose result has no memory of its own. */
  views?: string[];
}
export interface Note {
  nodes: string[];
  result: string;
  reason: string;
}
export interface BufferField {
  tensor: string;
  offset: number;
  nbytes: number;
}
export interface BufferLayout {
  name: string;
  device: string;
  dtype: string;
  /** Of all its fields, though `fields` may hold only the first. */
  count: number;
  nbytes: number;
  used: number;
  fields: BufferField[];
}
export interface Stage {
  name: string;
  purpose: string;
  /** How to give it something to do. */
  hint: string;
  graph: GraphDocument;
  notes: Note[];
  moreNotes: number;
  buffers: BufferLayout[];
  moreBuffers: number;
}
export interface StageCounts {
  name: string;
  counts: Partial<Record<Mark, number>>;
}
export interface PassesDocument extends Versioned {
  stages: StageCounts[];
  shown: Stage | null;
}
export interface Listing {
  /** Null for the plan, and for the graph's own Python. */
  cluster: string | null;
  form: Form;
  shapes: string[];
  text: string;
  moreLines: number;
}
export interface ClusterSize {
  name: string;
  size: number;
}
export interface CodeDocument extends Versioned {
  clusters: ClusterSize[];
  /** There is a step, and so a plan to show. */
  planned?: boolean;
  /** Why the graph cannot be written as Python. */
  refusal?: string | null;
  shown: Listing | null;
}
/** What was typed for an attr or a value, and why the graph does not have it. */
export interface Refused {
  message: string;
  text?: string;
  cells?: string[][];
  /** The row and column of the fault, if it is in one cell. */
  cell?: number[];
}
export interface Field {
  attr: string;
  /** A flag's text is "true" or "false". */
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
  /** Null if it is too large. A vector is one row. */
  cells: string[][] | null;
  /** As a list to type over. Empty if it is too large. */
  text: string;
  /** The most rows, and the most columns, that a grid has. */
  limit: number;
  generators: string[];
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
export interface GalleryEntry {
  name: string;
  title: string;
  description: string;
}
export interface EditorDocument extends Versioned {
  /** Rises with every edit, refused or not. */
  revision: number;
  /** The highest ticket so far. */
  answered: number;
  /** What Undo would take back, such as "add MatMul". */
  undo: string | null;
  redo: string | null;
  /** Why the last edit was refused. */
  refusal: Problem | null;
  /** The nodes that the last edit made, to select. */
  made: string[];
  /** The nodes that the last edit renamed: new names by old. */
  renamed: Record<string, string>;
  gallery: GalleryEntry[];
  form: NodeForm | null;
}
export interface PaletteEntry {
  op: string;
  help: string;
  /** Other words to find it by, such as "divide" and "/". */
  aliases: string[];
  /** Entries of one family are together. */
  family: string;
  inputs: string[];
}
export interface PaletteDocument extends Versioned {
  entries: PaletteEntry[];
}
export const MIME_TYPE = "application/vnd.dataflow-workbench+json";
export const SNAPSHOT_VERSION = 1;
/** The reader refuses more. */
export const MAX_UNPACKED_BYTES = 64000000;
export type Kind = "canvas" | "timeline" | "trace" | "workbench" | "power-iteration" | "cluster";
/** A view's documents, by name. Each kind of view has some of them. */
export interface Documents {
  graph?: GraphDocument;
  passes?: PassesDocument;
  code?: CodeDocument;
  editor?: EditorDocument;
  palette?: PaletteDocument;
  timeline?: TimelineDocument;
  ops?: OpsDocument;
  roofline?: RooflineDocument;
  findings?: FindingsDocument;
  compare?: CompareDocument;
  prediction?: PredictionDocument;
  signature?: SignatureDocument;
  progress?: ProgressDocument;
  hand_work?: HandWorkDocument;
  values?: ValuesDocument;
  debug?: DebugDocument;
  matrix?: MatrixDocument;
  iteration?: IterationDocument;
  cluster?: ClusterDocument;
}
/** What Python would have answered to a command that only asks for a document. */
export interface Answer {
  /** The command. Its "type" is the document's name. */
  ask: Record<string, unknown>;
  document: Versioned;
}
export interface Snapshot extends Versioned {
  kind: Kind;
  documents: Documents;
  selection?: string[];
  answers?: Answer[];
  /** A sentence for each thing that was too large to save. */
  omitted?: string[];
}
/** A snapshot as a notebook holds it. */
export interface Stored extends Versioned {
  kind: Kind;
  /** The id of the widget model that shows it live, while there is one. */
  model: string | null;
  /** The snapshot, as gzipped JSON in base64. */
  packed: string;
}
export interface FileEditing {
  how: "in place" | "as a copy" | "not at all";
  /** Empty for a graph that can be edited in place. */
  why: string;
}
/** A file that JupyterLab has opened in a tab of its own. */
export interface ViewedFile {
  snapshot: Snapshot;
  /** Such as "GraphDef as text, 12 nodes". */
  summary: string;
  /** Null for a trace. */
  editing: FileEditing | null;
}
/** What the server's editor of a file answers to a command. */
export interface EditorAnswer {
  /** Those that changed. */
  documents: Documents;
  /** The whole file in base64, if the command changed it. */
  content?: string;
}
/** A span that is narrower joins its neighbours. */
export const NARROW_PIXELS = 2;
/** The width of the bar that they make. */
export const MERGED_PIXELS = 6;
export type Grouping = "node" | "op" | "scope" | "device" | "line";
export type Verdict = "faster" | "slower" | "within noise" | "too few steps";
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
  /** For a tensor that crossed the network: the lane that it left. */
  sender?: number;
}
export interface TimelineStep {
  step: number;
  start: number;
  end: number;
  cold: boolean;
}
/** Columns with an item for each span, sorted by start. Times count from the first span. */
export interface Spans {
  /** Indices into the timeline's `activities`. */
  activity: number[];
  /** Indices into its `names`. */
  name: number[];
  row: number[];
  step: number[];
  start: number[];
  duration: number[];
  /** The span that queued each one, or -1. */
  launch?: number[];
}
/** One device's live bytes in one step. Each level holds from its time until the next. */
export interface MemoryCurve {
  device: string;
  step: number;
  times: number[];
  bytes: number[];
  peakTime: number;
  /** An index into `peaks`. */
  peak: number;
}
export interface RoleBytes {
  role: string;
  nbytes: number;
}
export interface LiveTensor extends RoleBytes {
  name: string;
  nodes: string[];
}
export interface Peak {
  nbytes: number;
  /** The span that reaches it. Empty if the step never goes above its start. */
  during: string;
  /** The bytes of feeds, which are not counted. */
  fed: number;
  /** How many buffers are alive. `tensors` has the largest. */
  count: number;
  roles: RoleBytes[];
  tensors: LiveTensor[];
}
export interface MemoryRecord {
  curves: MemoryCurve[];
  peaks: Peak[];
}
export interface TimelineDocument extends Versioned {
  devices: Device[];
  lanes: Lane[];
  activities: Activity[];
  names: string[];
  steps: TimelineStep[];
  /** The index in `steps` of the step that is shown first. */
  typical?: number;
  spans: Spans;
  /** Another program's trace does not know its buffers. */
  memory?: MemoryRecord;
  /** What the times rest on, if they are predicted. */
  assumptions?: string[];
}
export interface Refusal {
  /** Why this trace cannot give that answer. */
  refusal: string;
}
export interface OpsRow {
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
  /** Of its spans, as indices into the document's. Null stands for any. */
  names: number[] | null;
}
export interface OpsRows {
  rows: OpsRow[];
  more: number;
}
export interface Table {
  warm: OpsRows;
  cold: OpsRows;
  /** A call is all of a row's work in one step, and not one span. */
  byStep?: boolean;
}
export interface Path {
  step: number;
  verdict: string;
  /** Each one's index in `names`, its kind and its device. */
  spans: [number, string, string][];
}
/** Until a Workbench's run has ended, it has only `run`. */
export interface OpsDocument extends Versioned {
  run?: number;
  tables?: Partial<Record<Grouping, Table | Refusal>>;
  path?: Path | Refusal;
  names?: string[];
}
export interface Roofs {
  /** By dtype. All rates are per second. */
  flops: Record<string, number>;
  bandwidth: number;
  core_bandwidth: number;
}
export interface RoofedDevice extends Device {
  roofs: Roofs | null;
}
export interface OpPoint {
  name: string;
  device: string;
  nodes: string[];
  dtype: string;
  intensity: number;
  rate: number;
  time: number;
  timing: string;
  cold: boolean;
  /** Null without roofs. */
  limit: "arithmetic" | "memory" | "overhead" | "neither" | null;
  share: number | null;
}
/** Until a Workbench is asked for it, it has only `run`. */
export interface RooflineDocument extends Versioned {
  run?: number;
  refusal?: string;
  /** Why there are no roofs. */
  note?: string | null;
  /** How many ops there are. `points` has the slowest, the slowest first. */
  total?: number;
  devices?: RoofedDevice[];
  points?: OpPoint[];
}
export interface FindingEntry {
  /** A later version may add kinds. */
  kind: string;
  title: string;
  advice: string;
  /** For each step. */
  cost: number;
  /** The same, as a part of the step's work. */
  share: number;
  timing: string;
  nodes: string[];
  /** The step that shows it. */
  step: number;
  /** The start and duration of each span of the evidence. */
  spans: [number, number][];
  fix: string | null;
}
export interface AppliedFix {
  label: string;
  /** The run that it was found in. */
  run: number;
}
export interface FindingsDocument extends Versioned {
  /** Absent until a run has ended. */
  findings?: FindingEntry[];
  /** Why there may be more. */
  note?: string | null;
  /** The graph or the session has changed since the run. */
  outdated?: boolean;
  /** The latest fix. */
  applied?: AppliedFix | null;
}
export interface Side {
  label: string;
  steps: number;
  cold: boolean;
  timing: string;
  /** A step's median time, between the ends of its noise. */
  band: [number, number, number];
}
export interface ComparedChange {
  text: string;
  nodes: string[];
  cost: number | null;
}
export interface ComparedRow {
  name: string;
  kind: string;
  nodes: string[];
  where: string;
  /** Null if that run had no such work. */
  before: number | null;
  after: number | null;
  verdict: Verdict;
}
export interface Compared {
  /** The runs' numbers. */
  before: number;
  after: number;
  headline: string;
  verdict: Verdict;
  agreement?: "identical" | "close" | "different" | "unknown";
  /** How the fetched values differ, in words. */
  values?: string;
  sides: [Side, Side];
  changes: ComparedChange[];
  moreChanges: number;
  rows: ComparedRow[];
  moreRows: number;
  /** A sentence, or empty if no peak of memory changed. */
  peaks: string;
  notes: string[];
}
export interface RunLabel {
  number: number;
  label: string;
}
export interface CompareDocument extends Versioned {
  /** Oldest first. */
  runs?: RunLabel[];
  shown?: Compared;
}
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
  /** As a share of the measured time. Null if the two cannot be compared. */
  error: number | null;
}
export interface Alternative {
  name: string;
  time: number;
}
export interface PlacedGroup {
  nodes: string[];
  names: string;
  device: Device;
  reason: string;
}
export interface Suggested {
  headline: string;
  method: string;
  moves: string[];
  time: number;
  alternatives: Alternative[];
  groups: PlacedGroup[];
  moreGroups: number;
}
/** A figure in plotly's own JSON. */
export interface Figure {
  data: Record<string, unknown>[];
  layout: Record<string, unknown>;
}
export interface Swept {
  verdicts: string[];
  assumptions: string[];
  figure: Figure;
  /** What the size is of. */
  varied?: string;
  /** Older outputs have the varied axes' length in place of that. */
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
  /** What a sweep could vary, once Sweep has been pressed. */
  axes?: string[];
  /** The index of the one that it last did. */
  axis?: number | null;
  sweep: Swept | null;
  problem: string | null;
}
