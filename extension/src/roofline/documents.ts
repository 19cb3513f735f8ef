/** A roofline, as `workbench/views/roofline.py` writes it. Rates are per second. */
import type { Device, Versioned } from "../documents";

export interface Roofs {
  flops: Record<string, number>;
  bandwidth: number;
  core_bandwidth: number;
}

export interface Point {
  name: string;
  device: string;
  nodes: string[];
  dtype: string;
  intensity: number;
  rate: number;
  time: number;
  timing: string;
  cold: boolean;
  /** Null, like `share`, where there are no roofs. */
  limit: "arithmetic" | "memory" | "overhead" | "neither" | null;
  share: number | null;
}

/** It has only `run` until a Workbench is asked for it. */
export interface RooflineDocument extends Versioned {
  run?: number;
  refusal?: string;
  /** Why there are no roofs. */
  note?: string | null;
  /** How many ops there are. `points` has the slowest, the slowest first. */
  total?: number;
  devices?: (Device & { roofs: Roofs | null })[];
  points?: Point[];
}
