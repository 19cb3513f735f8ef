/** The Compare tab's document. `workbench/views/comparison.py` writes it. Times are nanoseconds. */
import type { Versioned } from "../documents";

export type Verdict = "faster" | "slower" | "within noise" | "too few steps";

export interface Side {
  label: string;
  steps: number;
  cold: boolean;
  timing: string;
  /** A step's median time, between the ends of its noise. */
  band: [low: number, median: number, high: number];
}

export interface Row {
  name: string;
  kind: string;
  nodes: string[];
  where: string;
  /** Null if that run had no such work. */
  before: number | null;
  after: number | null;
  verdict: Verdict;
}

export interface Comparison {
  /** The runs' numbers. */
  before: number;
  after: number;
  headline: string;
  verdict: Verdict;
  /** How the fetched values differ. Outputs that were saved earlier have neither. */
  agreement?: "identical" | "close" | "different" | "unknown";
  values?: string;
  sides: [Side, Side];
  changes: { text: string; nodes: string[]; cost: number | null }[];
  moreChanges: number;
  rows: Row[];
  moreRows: number;
  /** A sentence, or empty if no peak of memory changed. */
  peaks: string;
  notes: string[];
}

export interface CompareDocument extends Versioned {
  /** Oldest first. */
  runs?: { number: number; label: string }[];
  shown?: Comparison;
}

/** Null leaves the choice of a run to Python. */
export type CompareCommand = { type: "compare"; before: number | null; after: number | null };
