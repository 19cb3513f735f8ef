/** What `workbench/views/findings.py` writes. */

export interface Finding {
  /** An open set: a later version may add more. */
  kind: string;
  title: string;
  advice: string;
  /** Nanoseconds a step, and the same as a part of the step's work. */
  cost: number;
  share: number;
  timing: string;
  nodes: string[];
  /** The step that shows it, and the start and duration of each span of the evidence. */
  step: number;
  spans: [number, number][];
  fix: string | null;
}

export interface FindingsDocument {
  /** Absent until a run has ended. */
  findings?: Finding[];
  /** Why there may be more. */
  note?: string | null;
  /** The graph or the session has changed since the run. */
  outdated?: boolean;
  /** The latest fix, and the run that it was found in. */
  applied?: { label: string; run: number } | null;
}

export type FindingsCommand = { type: "fix"; run: number; finding: number } | { type: "undo_fix" };
