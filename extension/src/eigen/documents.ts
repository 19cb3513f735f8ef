/** What Python sends the power iteration's view. Older saved outputs lack the optional fields. */
import type { Device, Versioned } from "../documents";

/** The texts in the boxes. */
export interface Form {
  text: string;
  tol: string;
  maxSteps: string;
}

export interface MatrixDocument extends Versioned, Partial<Form> {
  /** Exactly as it was typed, even if it was refused. */
  text: string;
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
  state: "ready" | "playing" | "paused" | "converged" | "failed";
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
  /** For a real 2×2 matrix: the first vectors, and then the latest. */
  trail: [number, number][] | null;
}
