/** A timeline's memory, as `workbench/views/memory.py` writes it. */

/** One device's live bytes in one step. Each level holds from its time until the next. */
export interface Curve {
  device: string;
  step: number;
  times: number[];
  bytes: number[];
  peakTime: number;
  /** An index into `peaks`. */
  peak: number;
}

export interface Peak {
  nbytes: number;
  /** The span that reaches it. Empty if the step never goes above its start. */
  during: string;
  /** The bytes of feeds, which are not counted. */
  fed: number;
  /** How many buffers are alive. `tensors` has the largest. */
  count: number;
  roles: { role: string; nbytes: number }[];
  tensors: { name: string; nbytes: number; role: string; nodes: string[] }[];
}

export interface MemoryRecord {
  curves: Curve[];
  peaks: Peak[];
}
